"""Whether the output that a page shows is what its example printed.

The shown text must occur in the output, and `...` stands for any part that is left out. White
space, the rules of tables and the digits of ids do not count. Words and whole numbers must be
equal. A number with a decimal point may differ by 5% or by 2 in its last digit, because
floating-point sums differ between machines.
"""

import re

NUMBER = re.compile(r"-?\d+(?:\.(\d+))?(?:e[-+]?\d+)?(?![^\W_])")
TOKEN = re.compile(rf"{NUMBER.pattern}|[^\W_]+|[^\s─]")
ID_DIGITS = re.compile(r"(?<=_)[0-9a-f]{19}\b")


def shows(shown, printed):
    rest = _tokens(printed)
    for piece in map(_tokens, shown.split("...")):
        starts = range(len(rest) - len(piece) + 1)
        found = (at for at in starts if all(map(_agree, piece, rest[at : at + len(piece)])))
        if (start := next(found, None)) is None:
            return False
        rest = rest[start + len(piece) :]
    return True


def _tokens(text):
    return [match[0] for match in TOKEN.finditer(ID_DIGITS.sub("id", text))]


def _agree(shown, printed):
    number = NUMBER.fullmatch(shown)
    if not (number and number[1] and NUMBER.fullmatch(printed)):
        return shown == printed
    allowed = max(0.05 * abs(float(shown)), 2.01 * 10 ** -len(number[1]))
    return abs(float(shown) - float(printed)) <= allowed
