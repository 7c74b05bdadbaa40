import warnings
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import pytest

from fairrec import plots
from fairrec.plots.canvas import labels
from fairrec.progress import Step
from fairrec.results import CategoryExposure, Exposure, Gap

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD = ["<script>alert(1)</script>", "$10-$20", r"$\frac{a$", "_hidden", "a & b", "女性"]
LABELS = {"title": "Title", "x_label": "x", "y_label": "y"}
GAP = Gap(estimate=0.02, low=0.01, high=0.04)


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def exposure_of(gaps):
    by_category = {name: CategoryExposure(gap=gap, by_group={}) for name, gap in gaps.items()}
    return Exposure(**GAP.model_dump(), category=next(iter(gaps)), by_category=by_category)


DRAW = {
    "lines": lambda names: plots.lines(
        {name: {0.1: (1 + i, 0.1), 0.3: (2 + i, None)} for i, name in enumerate(names)}, **LABELS
    ),
    "bars": lambda names: plots.bars({name: {name: (1.0, 0.1)} for name in names}, **LABELS),
    "scatter": lambda names: plots.scatter(
        {name: ((i, None), (i, 0.1)) for i, name in enumerate(names)}, **LABELS
    ),
    "curve": lambda names: plots.curve(
        [Step(stage=name, step=1, metrics={"rmse": 0.4, "gap": 0.1}) for name in names]
    ),
    "comparison": lambda names: plots.comparison(dict.fromkeys(names, (0.4, GAP)), "rmse", 0.01),
    "gaps": lambda names: plots.gaps(dict.fromkeys(names, GAP), {}, 0.01),
    "exposure": lambda names: plots.exposure(exposure_of(dict.fromkeys(names, GAP)), None, 0.03),
}


@pytest.mark.parametrize("kind", DRAW)
def test_labels_stay_text(kind):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        svg = DRAW[kind]([*AWKWARD, "bell\x07", "long " * 200])
    assert set(AWKWARD) <= set(texts(svg))
    assert "<script" not in svg
    assert "style" not in svg  # a strict content security policy would drop it


@pytest.mark.parametrize("kind", ["lines", "bars", "scatter", "curve", "comparison"])
def test_nothing_to_draw_gives_empty_axes(kind):
    assert ElementTree.fromstring(DRAW[kind]([])).tag == f"{SVG}svg"


def test_series_differ_in_more_than_colour():
    root = ElementTree.fromstring(DRAW["lines"](list("abcdefg")))
    shapes = {path.get("d") for path in root.iter(f"{SVG}path") if path.get("id")}
    one = ElementTree.fromstring(DRAW["lines"](["a"]))
    assert len(shapes) == 6 + len({p.get("d") for p in one.iter(f"{SVG}path") if p.get("id")})


def test_a_log_axis_has_plain_numbers():
    svg = plots.lines({"a": {0: (0.001, None), 1: (0.1, None)}}, log_y=True, **LABELS)
    assert {"0.001", "0.01", "0.1"} <= set(texts(svg))


def test_exposure_keeps_the_most_uneven_categories():
    gaps = {f"c{i}": Gap(estimate=i / 100, low=0, high=1) for i in range(30)}
    shown = [text for text in texts(plots.exposure(exposure_of(gaps), None, 0.03)) if text in gaps]
    assert shown == [f"c{i}" for i in range(29, 9, -1)]


def test_threads_draw_what_one_thread_does_and_leave_no_settings():
    settings = dict(matplotlib.rcParams)
    jobs = [[f"${i}$"] for i in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(DRAW["lines"], jobs)) == [DRAW["lines"](job) for job in jobs]
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize("kind", ["gaps", "exposure", "lines"])
def test_long_names_that_differ_in_the_middle_can_be_told_apart(kind):
    names = [f"{'Professional services / ' * 4}{x}{' / permanent' * 6}" for x in ("Law", "Tax")]
    shown = " ".join(texts(DRAW[kind](names)))
    assert "Law" in shown
    assert "Tax" in shown


def test_a_long_name_is_cut_between_words():
    names = [f"{'Professional services ' * 5}{x}{' permanent' * 12}" for x in ("Law", "Tax")]
    for name in labels(names, 80):
        assert set(name.replace("…", " ").split()) <= {*" ".join(names).split()}


def test_gaps_in_shares_are_drawn_in_points_as_they_are_typed():
    shown = texts(plots.comparison({"a": (0.4, GAP)}, "ndcg", 0.03, percent=True))
    assert {"3", "Gap in points, with 95% interval"} <= set(shown)
