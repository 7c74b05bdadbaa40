"""Options that several commands take."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fairrec.registry import CRITERIA
from fairrec_app.cli.commands import From
from fairrec_app.cli.requirements import parse_requirement

Id = Annotated[str, typer.Argument(metavar="ID")]
DatasetId = Annotated[str, typer.Argument(metavar="DATASET_ID")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A run's id, or an alias.")]
Label = Annotated[str | None, typer.Option(help="A label for people.")]
Limit = Annotated[int, typer.Option(min=1, help="The most to list, newest first.")]
Wait = Annotated[bool, typer.Option(help="Follow the job to its end.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", dir_okay=False, help="Default: a file named after the id."),
]
RequirePass = Annotated[
    bool, typer.Option("--require-pass", help="Exit with 5 unless the verdict is pass.")
]
ListLength = Annotated[int, typer.Option("-k", min=1, help="Items for each user.")]


def input_file(help: str, *names: str, panel: str | None = None) -> Any:
    return typer.Option(*names, exists=True, help=help, rich_help_panel=panel)


def _files(
    users: Annotated[
        Path | None, input_file("user_id, attributes, optionally allow_inference.", panel="Files")
    ] = None,
    items: Annotated[
        Path | None, input_file("item_id, optionally title, categories and dates.", panel="Files")
    ] = None,
    user_columns: Annotated[
        str | None,
        typer.Option(
            help="Names for a users file with no header, as in user_id,gender,age.",
            rich_help_panel="Files",
        ),
    ] = None,
    read: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Any upload option, as in interactions.rename.stars=rating.",
            rich_help_panel="Files",
        ),
    ] = None,
) -> dict[str, Any]:
    columns = user_columns and [name.strip() or None for name in user_columns.split(",")]
    options = assign({"users": {"columns": columns}} if columns else {}, read, "--read")
    return {"users": users, "items": items, "options": options}


def _setting(help: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Settings", **options)


def _audit_settings(
    attribute: Annotated[
        list[str] | None,
        _setting("Whose groups to compare. Repeat it for an intersection.", metavar="COLUMN"),
    ] = None,
    assume_consent: Annotated[
        bool | None,
        _setting("Whether groups may be inferred for users who neither disclosed nor refused."),
    ] = None,
    bins: Annotated[str | None, _setting("Cuts for a numeric attribute, as in 30,50.")] = None,
    criterion: Annotated[
        str | None, _setting(f"One of {', '.join(CRITERIA)}.", metavar="NAME")
    ] = None,
    tolerance: Annotated[
        float | None, _setting("The largest gap that passes. For a share, 0.03 is 3 points.")
    ] = None,
    require: Annotated[
        list[str] | None,
        _setting(
            "A requirement, as in attribute=gender,criterion=exposure,tolerance=0.03. Repeat it "
            "for each, in place of the options above.",
            metavar="NAME=VALUE,...",
        ),
    ] = None,
    positive_above: Annotated[float | None, _setting("Ratings above this are likes.")] = None,
    seed: Annotated[int | None, _setting("The same seed gives the same result.")] = None,
    others: Annotated[
        list[str] | None,
        _setting("Any other setting, as in model.factors=64.", "--set", metavar="NAME=VALUE"),
    ] = None,
) -> dict[str, Any]:
    settings = given(
        attribute=attribute[0] if attribute and len(attribute) == 1 else attribute,
        assume_consent=assume_consent,
        bins=bins and [parse_value(cut) for cut in bins.split(",")],
        criterion=criterion,
        tolerance=tolerance,
        positive_above=positive_above,
        seed=seed,
    )
    if require:
        if own := [
            name for name in ("attribute", "bins", "criterion", "tolerance") if name in settings
        ]:
            cause = f"Write --{own[0]} inside each requirement, as {own[0]}=VALUE."
            raise typer.BadParameter(cause, param_hint="--require")
        settings["requirements"] = list(map(parse_requirement, require))
    return assign(settings, others, "--set")


def _training_settings(
    method: Annotated[
        str | None,
        _setting("posterior (the default), drfo, flrsa, cgl, regk, oracle, or mf for none."),
    ] = None,
    objective: Annotated[
        Literal["rating", "ranking"] | None,
        _setting("rating predicts likes; ranking makes better lists.", metavar="NAME"),
    ] = None,
    accuracy_budget: Annotated[
        float | None, _setting("The share of accuracy that fairness may cost. Default: 0.02.")
    ] = None,
    event_weight: Annotated[
        list[str] | None,
        _setting("What a kind of event counts, as in apply=8. Repeat it.", metavar="KIND=WEIGHT"),
    ] = None,
    repeats: Annotated[
        bool | None, _setting("Whether lists may hold items that a user has had. Default: learned.")
    ] = None,
    window_days: Annotated[float | None, _setting("Learn from only the latest days.")] = None,
    test_from: Annotated[
        str | None, _setting("Test on the events from this date on.", metavar="DATE")
    ] = None,
) -> dict[str, Any]:
    weights = [split_assignment(each, "--event-weight") for each in event_weight or []]
    return given(
        method=method or "posterior",
        objective=objective,
        accuracy_budget=accuracy_budget,
        event_weights={kind: parse_value(weight) for kind, weight in weights} or None,
        repeats=repeats,
        window_days=window_days,
        split=test_from and {"at": test_from},
    )


def run_settings(training: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Both as one run's settings. Options and `--set` may each give a part of `split`."""
    shared = training.keys() & settings.keys()
    nested = [n for n in shared if isinstance(training[n], dict) and isinstance(settings[n], dict)]
    return training | settings | {name: training[name] | settings[name] for name in nested}


def _list_filters(
    category: Annotated[list[str] | None, typer.Option(help="Only items in any of these.")] = None,
    candidates: Annotated[Path | None, input_file("Only these item ids, one a line.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="Never this item id.")] = None,
    exclude_seen: Annotated[
        bool | None,
        typer.Option(
            "--exclude-seen/--include-seen",
            help="Items that the user has. Default: left out, unless the run has repeats.",
        ),
    ] = None,
) -> dict[str, Any]:
    return given(
        categories=category,
        candidates=candidates and read_ids(candidates),
        exclude=exclude,
        exclude_seen=exclude_seen,
    )


Files = Annotated[dict[str, Any], From(_files)]
AuditSettings = Annotated[dict[str, Any], From(_audit_settings)]
TrainingSettings = Annotated[dict[str, Any], From(_training_settings)]
ListFilters = Annotated[dict[str, Any], From(_list_filters)]


def given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def read_ids(file: Path) -> list[str]:
    return [line.strip() for line in file.read_text("utf-8-sig").split("\n") if line.strip()]


def parse_value(value: str) -> Any:
    """JSON where it is JSON, else text."""
    try:
        return json.loads(value, parse_constant=str)
    except ValueError:
        return value


def split_assignment(assignment: str, option: str) -> tuple[str, str]:
    name, equals, value = assignment.partition("=")
    if not (name and equals):
        raise typer.BadParameter(f"{assignment!r} is not NAME=VALUE.", param_hint=option)
    return name, value


def assign(settings: dict[str, Any], assignments: list[str] | None, option: str) -> dict[str, Any]:
    """Apply `a.b=1` as `settings["a"]["b"] = 1`."""
    for assignment in assignments or []:
        name, value = split_assignment(assignment, option)
        *parents, leaf = name.split(".", 2)  # a column's name, the deepest part, may hold dots
        place = settings
        for parent in parents:
            place = place.setdefault(parent, {})
            if not isinstance(place, dict):
                raise typer.BadParameter(f"{parent} has a value already.", param_hint=option)
        place[leaf] = parse_value(value)
    return settings
