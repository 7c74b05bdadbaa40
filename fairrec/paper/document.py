"""The reproduction's findings as Markdown, with the figures beside it as SVG."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from fairrec import plots
from fairrec.experiments.plots import METRIC_LABELS, SHARE_LABELS
from fairrec.experiments.rows import Spread
from fairrec.paper.claims import CLAIMS, Claim
from fairrec.paper.parts import (
    CASE_STUDY_METHODS,
    FLIP_RATIOS,
    METHODS,
    REFUSE_RATIOS,
    STRESSED_RATIOS,
    Part,
    Results,
)
from fairrec.paper.published import KNOWN_RATIOS, Published
from fairrec.spec import Method

Series = dict[Method, dict[float, Spread]]


@dataclass(frozen=True)
class Document:
    published: Published
    results: Results
    parts: Collection[Part]
    folder: Path

    @property
    def claims(self) -> list[Claim]:
        """The paper's claims that can be judged from the parts that were run."""
        return [claim for claim in CLAIMS if claim.part in self.parts]

    def write(self) -> Path:
        seeds = len({cell.seed for cell, _ in self.results.runs})
        blocks = [
            f"# {self.published.name}",
            f"Seeds: {seeds}. Each figure is measured on test rows, and is the mean ± the standard "
            "deviation over the seeds. Lower is better throughout.",
            "The *gap* is the difference between the groups' mean scores, computed from every "
            "user's true attribute. The *known ratio* is the share of users whose attribute the "
            "methods may see. Guessing the other users' groups is called *reconstruction*.",
        ]
        sections = {
            "table1": self._table1,
            "table2": self._table2,
            "figure2": self._figure2,
            "figure3": self._figure3,
            "figure4": self._figure4,
            "figure5": self._figure5,
        }
        for part, section in sections.items():
            if part in self.parts:
                blocks += section()
        for claim in self.claims:
            blocks += self._claim(claim)
        file = self.folder / "README.md"
        file.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
        return file

    def _table1(self) -> Iterator[str]:
        data = self.results.runs[0][1].data
        rows = [["Items", f"{data.items:,}", f"{self.published.items:,}"]]
        groups = zip(sorted(data.groups.items()), self.published.groups, strict=False)
        for (name, ours), (users, interactions, positive) in groups:
            rows += [
                [f"Users, {name}", f"{ours.users:,}", f"{users:,}"],
                [f"Interactions, {name}", f"{ours.interactions:,}", f"{interactions:,}"],
                [f"Positive share, {name}", f"{ours.positive_share:.4f}", f"{positive:.4f}"],
            ]
        yield "## Table 1: the data after filtering"
        yield _table(["", "Ours", "Paper"], rows)

    def _table2(self) -> Iterator[str]:
        rmse: Series = {
            method: {
                known: spread
                for known in KNOWN_RATIOS
                if (spread := Spread.of(test.rmse for test in self.results.tests(method, known)))
            }
            for method in METHODS
        }
        yield "## Table 2: gap and RMSE by known ratio"
        yield (
            "Each column is a known ratio, and the last is the mean over all five. "
            "The paper's own figure is in brackets."
        )
        yield _beside_paper("Gap", self._gaps_by_ratio(), self.published.dp)
        yield _beside_paper("RMSE", rmse, self.published.rmse)

    def _figure2(self) -> Iterator[str]:
        yield "## Figure 2: gap by known ratio"
        yield self._lines("figure2", self.published.name, "known_ratio", self._gaps_by_ratio())

    def _figure3(self) -> Iterator[str]:
        yield "## Figure 3: gap as reconstruction errors grow"
        yield "Each column is the share of unknown users whose group is flipped to a wrong one."
        yield from self._stress("figure3", "flip_ratio", FLIP_RATIOS)

    def _figure4(self) -> Iterator[str]:
        spreads = {
            method: {
                group: spread
                for group, values in self.results.deviations(method).items()
                if (spread := Spread.of(values))
            }
            for method in CASE_STUDY_METHODS
        }
        svg = plots.bars(
            {m: {group: (s.mean, s.sd) for group, s in row.items()} for m, row in spreads.items()},
            title=f"{self.published.name}, 30% known",
            x_label="",
            y_label="Distance from the overall mean score",
        )
        yield "## Figure 4: known and unknown users"
        yield self._image("figure4", "Each group's distance from the overall mean score", svg)
        groups = list(spreads["mf"])
        yield _table(
            ["Distance", *groups],
            ([f"`{m}`", *(str(row.get(g, "")) for g in groups)] for m, row in spreads.items()),
        )

    def _figure5(self) -> Iterator[str]:
        yield "## Figure 5: gap as more users refuse inference"
        yield "Each column is the share of unknown users who refuse inference."
        yield from self._stress("figure5", "refuse_ratio", REFUSE_RATIOS)

    def _claim(self, claim: Claim) -> Iterator[str]:
        holds = claim.holds(self.results)
        yield f"## Claim: {claim.statement}"
        yield f"**{'Holds' if holds else 'Does not hold'}.** The rule: {claim.rule}"
        yield _table(
            ["Where", "Rival", "`drfo`", "The rival", "Difference ± standard error", "Holds"],
            (
                [
                    each.where,
                    f"`{each.rival}`",
                    f"{fmean(each.ours):.4f}",
                    f"{fmean(each.theirs):.4f}",
                    str(Spread(mean=fmean(each.ours) - fmean(each.theirs), sd=each.standard_error)),
                    "yes" if each.holds else "no",
                ]
                for each in claim.compare(self.results)
            ),
        )

    def _gaps_by_ratio(self) -> Series:
        return {
            method: {
                known: spread
                for known in KNOWN_RATIOS
                if (spread := Spread.of(self.results.gaps(method, known)))
            }
            for method in METHODS
        }

    def _stress(self, figure: str, axis: str, shares: Sequence[float]) -> Iterator[str]:
        for known in STRESSED_RATIOS:
            series: Series = {}
            for method in METHODS:
                for share in shares:
                    if spread := Spread.of(self.results.gaps(method, known, **{axis: share})):
                        series.setdefault(method, {})[share] = spread
            title = f"{self.published.name}, {known:.0%} known"
            yield self._lines(f"{figure}-known-{known * 100:.0f}", title, axis, series)
            yield _table(
                [f"Gap, {known:.0%} known", *(f"{share:.0%}" for share in shares)],
                ([f"`{method}`", *map(str, row.values())] for method, row in series.items()),
            )

    def _lines(self, name: str, title: str, axis: str, series: Series) -> str:
        svg = plots.lines(
            {m: {share: (s.mean, s.sd) for share, s in row.items()} for m, row in series.items()},
            title=title,
            x_label=SHARE_LABELS[axis],
            y_label=METRIC_LABELS["dp"],
            percent_x=True,
        )
        return self._image(name, f"Gap of each method on {title}", svg)

    def _image(self, name: str, description: str, svg: str) -> str:
        (self.folder / f"{name}.svg").write_text(svg, encoding="utf-8")
        return f"![{description}]({name}.svg)"


def _beside_paper(name: str, ours: Series, papers: dict[Method, list[float]]) -> str:
    rows = []
    for method, spreads in ours.items():
        cells = [*map(str, spreads.values()), f"{fmean(s.mean for s in spreads.values()):.4f}"]
        if figures := papers.get(method):
            beside = zip(cells, [*figures, fmean(figures)], strict=True)
            cells = [f"{cell} ({figure:.4f})" for cell, figure in beside]
        rows.append([f"`{method}`", *cells])
    return _table([name, *(f"{known:.0%}" for known in KNOWN_RATIOS), "Mean"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
