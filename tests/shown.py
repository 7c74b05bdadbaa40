"""Whether the output that a page shows is what its example printed.

The shown text must occur in the output, and `...` stands for any part that is left out. White
space, the rules of tables and the digits of ids do not count. Words and whole numbers must be
equal. A number with a decimal point may differ by 5% or by 2 in its last digit, because
floating-point sums differ between machines.
"""

import re

NUMBER = re.compile(r"-?\d+(?:\.(\d+))?(?:e[-+]?\d+)?(?![^\W_])")
TOKEN = re.compile(rf"{NUMBER.pattern}|[^\W_]+|[^\s─]")
ID_DIGITS = re.compile(r"[0-9a-f]{19}")


def shows(shown, printed):
    return _align(shown, printed, _agree) is not None


def with_printed_numbers(shown, printed):
    """`shown` with the numbers that were printed, or as it was if more than numbers differ."""
    pairs = _align(shown, printed, lambda a, b: _agree(a, b) or _are_numbers(a, b))
    for token, value in reversed(pairs or []):
        if _are_numbers(token[0], value):
            rounded = f"{float(value):.{len(token[1])}f}" if token[1] else value
            shown = shown[: token.start()] + rounded + shown[token.end() :]
    return shown


def _align(shown, printed, agree):
    """Each shown token with the printed one that it stands for, or None if they do not match."""
    rest, pairs = [token[0] for token in TOKEN.finditer(printed)], []
    for part in re.finditer(r"(.*?)(?:\.\.\.|\Z)", shown, re.S):
        piece = list(TOKEN.finditer(shown, *part.span(1)))
        for start in range(len(rest) - len(piece) + 1):
            found = list(zip(piece, rest[start : start + len(piece)], strict=True))
            if all(agree(token[0], value) for token, value in found):
                break
        else:
            return None
        rest, pairs = rest[start + len(piece) :], pairs + found
    return pairs


def _are_numbers(*tokens):
    return all(NUMBER.fullmatch(token) and not ID_DIGITS.fullmatch(token) for token in tokens)


def _agree(shown, printed):
    if ID_DIGITS.fullmatch(shown):
        return bool(ID_DIGITS.fullmatch(printed))
    if not (_are_numbers(shown, printed) and (decimals := NUMBER.fullmatch(shown)[1])):
        return shown == printed
    allowed = max(0.05 * abs(float(shown)), 2.01 * 10 ** -len(decimals))
    return abs(float(shown) - float(printed)) <= allowed
