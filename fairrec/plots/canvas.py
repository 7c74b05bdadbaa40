"""The look that all plots share, and the way from a figure to SVG text."""

import io
import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any
from xml.etree import ElementTree

import matplotlib.style
from matplotlib.figure import Figure

INK = "#1f2933"
MUTED = "#66727f"
COLOURS = ("#1f5fa8", "#c25a00", "#14795c", "#8a4fa3", "#b3304a", "#7a6a00", "#2a8fb5", INK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "h", "p")
DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)))
HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx", "----", "||||", "oo", "++")
WIDTH_INCHES = 5.4
MAX_LABEL = 48

_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#aab3bd",
    "axes.formatter.limits": (-6, 7),
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "errorbar.capsize": 2.5,
    "font.size": 9.5,
    "grid.color": "#e8ebef",
    "hatch.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 5.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "fairrec",  # the same figure gives the same text
    "text.color": INK,
    "text.parse_math": False,  # a label such as "$10-$20" is no formula
    "xtick.color": MUTED,
    "ytick.color": MUTED,
}
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_SVG = "http://www.w3.org/2000/svg"
_XLINK_HREF = "{http://www.w3.org/1999/xlink}href"
_matplotlib_lock = threading.Lock()


@contextmanager
def canvas(height_inches: float = 3.1) -> Iterator[Figure]:
    """A figure in the house style. Matplotlib's settings are global, so threads take turns."""
    with _matplotlib_lock, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The reader's fonts draw the text; matplotlib's only measure it.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield Figure(figsize=(WIDTH_INCHES, height_inches), layout="constrained")


def label(text: str, limit: int = MAX_LABEL) -> str:
    """One line that XML can hold. A long one loses its middle, as names often differ at the end."""
    text = _NOT_IN_XML.sub(" ", text)
    if len(text) <= limit:
        return text
    tail = limit // 3
    head, end = text[: limit - tail - 1], text[-tail:]
    # Half a word goes too, if it is short.
    head, end = re.sub(r"(?<=\S) \S{0,8}$", "", head), re.sub(r"^\S{0,8} (?=\S)", "", end)
    return f"{head}…{end}"


def labels(texts: Sequence[str], limit: int = MAX_LABEL) -> list[str]:
    """As `label`, but names that would look the same keep the part in which they differ."""
    cut = [label(text, limit) for text in texts]
    shown: list[str] = []
    for text, short in zip(texts, cut, strict=True):
        alike = {other for other, same in zip(texts, cut, strict=True) if same == short}
        shared = len(list(takewhile(lambda c: len(set(c)) == 1, zip(*alike, strict=False))))
        start = max(shared - limit // 6, text.rfind(" ", 0, shared) + 1)
        if len(alike) > 1 and start > limit // 4:
            short = label(f"…{text[start:]}", limit)
        shown.append(f"{short} ({len(shown) + 1})" if short in shown else short)
    return shown


def look(index: int) -> dict[str, Any]:
    """The colour and the marker of a series. Markers come round again hollow."""
    colour = COLOURS[index % len(COLOURS)]
    turn, position = divmod(index, len(MARKERS))
    return {"color": colour, "marker": MARKERS[position], "mfc": "white" if turn % 2 else colour}


def percent_ticks(share: float, _position: float) -> str:
    return f"{100 * share:g}%"


def point_ticks(gap: float, _position: float) -> str:
    """A gap between shares, in percentage points."""
    return f"{100 * gap:g}"


def add_legend(figure: Figure, handles: Iterable[tuple[str, Any]]) -> None:
    """Put the legend under the plot, and make the figure taller by as much."""
    entries = list(handles)
    if not entries:
        return
    names, artists = labels([name for name, _ in entries], 64), [each for _, each in entries]
    columns = max(1, min(4, 72 // (max(map(len, names)) + 8)))
    figure.legend(artists, names, loc="outside lower center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.21 * -(-len(names) // columns))


def to_svg(figure: Figure, title: str) -> str:
    """SVG without style sheets, which a strict content security policy would drop."""
    drawn = io.StringIO()
    figure.savefig(drawn, format="svg")
    root = ElementTree.fromstring(drawn.getvalue())
    for element in root.iter():
        element.tag = element.tag.removeprefix(f"{{{_SVG}}}")
    for element in list(root.iter()):
        element[:] = [child for child in element if child.tag not in ("metadata", "style")]
        for declaration in filter(None, element.attrib.pop("style", "").split(";")):
            name, value = declaration.split(":", 1)
            element.set(name.strip(), value.strip())
        element.attrib.pop("font-family", None)
        if _XLINK_HREF in element.attrib:
            element.set("href", element.attrib.pop(_XLINK_HREF))
        if element.tag == "g":  # their ids would repeat in a page with two plots
            element.attrib.pop("id", None)
    heading = ElementTree.Element("title")
    heading.text = label(title, 300)
    root.insert(0, heading)
    root.attrib |= {
        "xmlns": _SVG,
        "role": "img",
        "font-family": "-apple-system, Segoe UI, Roboto, Arial, sans-serif",
        "stroke-linejoin": "round",
    }
    return ElementTree.tostring(root, encoding="unicode")
