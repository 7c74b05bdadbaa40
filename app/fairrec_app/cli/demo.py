"""`fairrec demo`: the whole path, on generated data whose truth is known."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from rich.text import Text

from fairrec.results import Evaluation
from fairrec_app.cli.session import Connected, Session
from fairrec_app.cli.terminal import err, print_json, print_table, say, status, suggest, text
lazy from fairrec.client.models import Dataset, Run
lazy from fairrec.data.job_board import JobBoard
lazy from fairrec.data.sample import write_sample
lazy from fairrec_app.cli.views import interval, print_knowledge, print_recommendations

METHODS = ["mf", "regk", "flrsa", "cgl", "drfo", "posterior", "oracle"]
KNOWN, REFUSING = 0.4, 0.1
# Everyone's gender is uploaded and most of it then hidden, so that the true gap can be shown.
HIDDEN = {"assume_consent": True, "simulate": {"known_ratio": KNOWN, "refuse_ratio": REFUSING}}
REQUIREMENTS = [
    {"attribute": "gender", "criterion": "exposure"},
    {"attribute": "gender", "criterion": "item_value", "column": "salary"},
]
BUDGET = 0.04
USER = "u0001"
BAR_WIDTH = 14


def demo(
    session: Connected,
    ratings: Annotated[
        bool, typer.Option("--ratings", help="Compare every method on predicted ratings instead.")
    ] = False,
) -> None:
    """Train fair lists for a generated job board with a planted bias, and show what changed."""
    (_ratings if ratings else _lists)(session)
    if not session.as_json:
        say()
        say("Next", "bold")
        suggest(
            {
                "serve": "what was trained and its report, in a browser",
                "train --help": "the same on your own files",
            }
        )


def _lists(session: Session) -> None:
    dataset = _upload(session, JobBoard(disclosed=1, refusing=0).write, "Demo: a job board")
    run = session.client.runs.create(
        dataset.id,
        HIDDEN,
        name="Demo: fair lists",
        method="posterior",
        requirements=REQUIREMENTS,
        accuracy_budget=BUDGET,
    )
    run = session.follow(run, "Training")
    lists = session.client.recommend(run.id, USER, 5)
    if session.as_json:
        print_json({"dataset": dataset, "runs": {"posterior": run}, "recommendations": lists})
        return
    _introduce("A generated job board, where women and men are shown different jobs", dataset, run)
    _print_correction(run)
    print_recommendations(lists)


def _ratings(session: Session) -> None:
    client = session.client
    dataset = _upload(
        session, lambda folder: write_sample(folder, disclosed=1, refusing=0), "Demo: job ratings"
    )
    experiment = client.experiments.create(
        dataset.id, {"method": METHODS}, HIDDEN, name="Demo: every method", attribute="gender"
    )
    experiment = session.follow(experiment, "Training")
    runs = {
        cell.position["method"]: client.wait(client.runs.get(cell.run_id))
        for cell in experiment.cells
    }
    lists = client.recommend(runs["posterior"].id, USER, 5)
    if session.as_json:
        print_json({"dataset": dataset, "runs": runs, "recommendations": lists})
        return
    title = "Generated ratings of jobs, where women's scores run higher than men's"
    _introduce(title, dataset, runs["posterior"])
    _print_methods(list(runs.values()))
    print_recommendations(lists)


def _upload(session: Session, write: Callable[[Path], dict[str, Path]], name: str) -> Dataset:
    with TemporaryDirectory() as folder, err.status("Generating the sample"):
        files = write(Path(folder))
        parts = files["interactions"], files["users"], files["items"]
        dataset = session.client.datasets.create(*parts, name=name)
    return session.follow(dataset, "Reading ")


def _introduce(title: str, dataset: Dataset, run: Run) -> None:
    assert dataset.profile
    assert run.result
    profile = dataset.profile
    say()
    say(title, "bold")
    say(
        f"{profile.interactions:,} {'events' if profile.events else 'ratings'} by "
        f"{profile.users:,} users. Only {KNOWN:.0%} disclose their gender, and {REFUSING:.0%} of "
        "the others forbid inferring it."
    )
    say()
    print_knowledge(run.result)


def _print_correction(run: Run) -> None:
    assert run.result
    before, after = _list_figures(run.result.baseline), _list_figures(run.result.decisive)
    print_table(
        ["", "Uncorrected", "Corrected"],
        ([name, before[name], after[name]] for name in before),
        title="Women's and men's top 10 jobs",
    )
    say(
        "The true figures use the hidden genders, and the estimates and the verdict do not. A pass "
        "needs the whole interval of the gap within 3 points, and that of the ratio above 0.95. "
        f"The most popular jobs have an NDCG of {run.result.popularity.ndcg:.4f}.",
        "dim",
    )


def _list_figures(model: Evaluation) -> dict[str, object]:
    exposure, salary = model.requirements
    gap, ratio = exposure.gap, salary.ratio
    estimate, low, high = (f"{100 * each:.1f}" for each in (gap.estimate, gap.low, gap.high))
    return {
        "Most uneven field": exposure.category,
        "True gap in its share": f"{100 * (gap.true or 0):.1f} points",
        "Estimated gap (95%)": f"{estimate} ({low} to {high})",
        "True ratio of mean salaries": ratio and f"{ratio.true:.3f}",
        "Estimated ratio (95%)": ratio and interval(ratio, 3),
        "NDCG@10 on the latest events": model.ndcg,
        "Verdict": status(model.verdict),
    }


def _print_methods(runs: list[Run]) -> None:
    tests = {run.spec.method: run.result.decisive for run in runs if run.result}
    gaps = {method: test.dp for method, test in tests.items() if test.dp}
    widest = max(gap.true or 0 for gap in gaps.values())
    print_table(
        ["Method", "True gap", "Estimate (95%)", "RMSE", "Verdict"],
        (
            [
                method,
                Text.assemble(text(gap.true), " ", _bar((gap.true or 0) / widest)),
                interval(gap, 3),
                tests[method].rmse,
                status(tests[method].verdict),
            ]
            for method, gap in gaps.items()
        ),
        title="The gap between women's and men's mean scores, on test rows",
    )
    say(
        "mf has no fairness step, and oracle sees everyone's gender. The true gap uses the hidden "
        "genders; the estimate and the verdict do not. A pass needs the whole interval within "
        f"{runs[0].spec.tolerance}.",
        "dim",
    )


def _bar(share: float) -> Text:
    whole, eighths = divmod(max(round(share * BAR_WIDTH * 8), 1), 8)
    return Text("█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip(), "magenta")
