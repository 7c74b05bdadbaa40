"""Runs side by side, with the settings in which they differ."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from markupsafe import Markup

from fairrec.report import wording
from fairrec.report.statements import statements
from fairrec.spec import Requirement
from fairrec_app.console.api import CurrentApi, Json
from fairrec_app.console.fields import Field, field_of, flat
from fairrec_app.console.guard import console_router
from fairrec_app.console.names import name_of
from fairrec_app.console.pages import render
from fairrec_app.console.requirement_rows import write_requirements
from fairrec_app.console.runs import Ticked
from fairrec_app.problems import Problem
from fairrec_app.routes.runs import RunView
lazy from fairrec import plots

router = console_router()

MAX_COMPARED = 12
_OF_THE_MODEL = (
    "method", "accuracy_budget", "seed", "device", "model.", "penalty.", "drfo.", "fine_tuning",
)  # fmt: skip
"""Runs that differ only in these took the same test. Any other setting changes the test."""


@router.get("/compare")
async def compare_runs(request: Request, api: CurrentApi, ticked: Ticked) -> Response:
    found = [RunView.model_validate(await api.get(f"/runs/{id}")) for id in sorted(set(ticked))]
    runs = dict(enumerate((run for run in found if run.result), 1))
    if not 0 < len(runs) <= MAX_COMPARED:
        detail = f"Tick from 1 to {MAX_COMPARED} finished runs, and then compare them."
        raise Problem(422, "invalid_request", detail)
    datasets = await api.find_each("datasets", (run.dataset_id for run in found))
    # Gaps of different criteria share no axis, so each criterion has its own plot.
    by_criterion: dict[str | None, dict[int, RunView]] = {}
    for number, run in runs.items():
        criterion = run.spec.first.criterion if run.spec.asked else None
        by_criterion.setdefault(criterion, {})[number] = run
    return await render(
        request,
        "compare.html",
        runs=runs,
        datasets=datasets,
        by_criterion=by_criterion,
        draw_comparison=_comparison,
        differences=_differences(list(runs.values()), datasets),
    )


def _differences(runs: list[RunView], datasets: Mapping[str, Any]) -> list[Json]:
    """A row for each setting that is not the same in all runs."""
    rows = []
    if len({(run.dataset_id, run.result and run.result.data.fingerprint) for run in runs}) > 1:
        cells = [name_of(datasets[run.dataset_id]) for run in runs]
        rows.append({"label": "Data", "cells": cells, "changes_test": True})
    settings = [_as_text(run) for run in runs]
    for name in dict.fromkeys(name for each in settings for name in each):
        cells = [each.get(name, "") for each in settings]
        if len(set(cells)) > 1:
            changes_test = not name.startswith(_OF_THE_MODEL)
            rows.append({"label": _label(name), "cells": cells, "changes_test": changes_test})
    return rows


def _as_text(run: RunView) -> dict[str, str]:
    others = flat(run.spec.model_dump(mode="json", exclude={*Requirement.model_fields}))
    others.pop("requirements", None)
    typed = write_requirements(run.spec.asked)
    typed = {
        name: wording.CRITERIA[text] if name.endswith("criterion") else text
        for name, text in typed.items()
    }
    for name, value in others.items():
        typed[name] = (field_of(name) or Field(name)).format.write(value)
    return typed


def _label(name: str) -> str:
    row, _, rest = name.partition(".")
    label = found.label if (found := field_of(name)) else name.replace(".", " ").replace("_", " ")
    label = label[0].upper() + label[1:]
    return f"Requirement {row[1:]}: {label}" if rest and row[1:].isdigit() else label


def _comparison(runs: Mapping[int, RunView]) -> Markup | None:
    points, tolerances = {}, set()
    for number, run in runs.items():
        assert run.result
        accuracy = getattr(run.result.test, wording.main_metric(run.result))
        if accuracy is not None and (found := statements(run.spec, run.result)):
            metric, first = wording.main_metric(run.result), found[0]
            points[f"{number}. {run.name or run.spec.method}"] = (accuracy, first.finding.gap)
            tolerances.add(first.finding.tolerance)
    if not points:
        return None
    tolerance = tolerances.pop() if len(tolerances) == 1 else None
    return Markup(plots.comparison(points, metric, tolerance, percent=first.criterion.is_share))
