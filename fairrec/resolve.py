"""Fill in the settings that depend on the data, and refuse those that cannot work on it."""

from collections.abc import Callable, Iterable
from operator import attrgetter

from fairrec.criteria.interface import unknown_name
from fairrec.data.kinds import event_weights
from fairrec.data.profile import Profile
from fairrec.data.ratings import objective_for, positive_threshold
from fairrec.errors import FairrecError
from fairrec.groups.membership import group_count_error
from fairrec.reading.files.layout import stored_name
from fairrec.registry import criterion_class, model_class
from fairrec.results import MIN_GROUP_USERS
from fairrec.spec import (
    MAX_GROUPS,
    OUTSIDE,
    AuditSpec,
    ModelSpec,
    Objective,
    Requirement,
    ResolvedRunSpec,
    RunSpec,
)

DEFAULT_CRITERION: dict[Objective, str] = {"rating": "demographic_parity", "ranking": "exposure"}
DEFAULT_MODEL: dict[Objective, str] = {"rating": "factors", "ranking": "blend"}
PROBABILITY_TOLERANCE = 0.01
"""The default bound on the gap in mean scores, where they are fairrec's own probabilities."""
OUTSIDE_TEST_SHARE = 0.4
"""A correction alone has few numbers to learn, so more of a file can go to the test."""
_ABOUT_EVENTS = "event_weights", "repeats", "window_days", "split.at"


def resolve(spec: RunSpec, profile: Profile) -> ResolvedRunSpec:
    """The run's settings with nothing left open. Resolving twice changes nothing."""
    if spec.model.kind == OUTSIDE:
        raise FairrecError(
            "missing_file",
            "`model.kind: outside` needs that model's scores. Send them to `/v1/runs/outside`.",
        )
    _require_rows(profile)
    implied = objective_of(spec) if spec.requirements else None
    objective = spec.objective or implied or objective_for(profile)
    spec = _with_rows_settled(_with_model(spec, objective), profile, objective)
    threshold = positive_threshold(spec, profile.ratings, objective)
    spec = spec.model_copy(update={"positive_above": threshold})
    spec = resolve_requirements(spec, profile, DEFAULT_CRITERION[objective], PROBABILITY_TOLERANCE)
    return with_objective(spec, objective)


def _with_model(spec: RunSpec, objective: Objective) -> RunSpec:
    kind = spec.model.kind or DEFAULT_MODEL[objective]
    if objective not in model_class(kind).objectives:
        cause = f"The model `{kind}` cannot be trained for `objective: {objective}`."
        raise FairrecError("unsupported_combination", cause)
    refit = objective == "ranking" if spec.refit is None else spec.refit
    model = spec.model.model_copy(update={"kind": kind})
    return spec.model_copy(update={"model": model, "refit": refit})


def _with_rows_settled(spec: RunSpec, profile: Profile, objective: Objective) -> RunSpec:
    """How the rows are split, and what they count."""
    split = spec.split
    if objective == "rating":
        _refuse_stated(spec, _ABOUT_EVENTS, "is for `objective: ranking`")
    timed = {
        "split.by: time": split.by == "time",
        "split.at": split.at,
        "window_days": spec.window_days,
    }
    if not profile.timestamps and (name := next(filter(timed.get, timed), None)):
        cause = f"`{name}` needs a `timestamp` column. Add one, or leave the setting out."
        raise FairrecError("no_timestamps", cause)
    if split.by is None:
        by_time = {"by": "time", "at": split.at or "auto"}
        is_timed = objective == "ranking" and profile.timestamps
        split = split.model_copy(update=by_time if is_timed else {"by": "random"})
    weights = spec.event_weights
    if weights and not profile.events:
        cause = "`event_weights` needs an `event` column. Add one, or leave the setting out."
        raise FairrecError("missing_column", cause)
    if objective == "ranking" and profile.events:
        weights = event_weights(profile.events, weights)
    return spec.model_copy(update={"split": split, "event_weights": weights})


def _refuse_stated(spec: RunSpec, names: Iterable[str], reason: str) -> None:
    """Refuse settings that would have no effect."""
    for name in names:
        read = attrgetter(name)
        if read(spec) and read(spec) != read(RunSpec(method="mf")):
            raise FairrecError("unsupported_combination", f"`{name}` {reason}. Leave it out.")


def resolve_audit[Spec: AuditSpec](spec: Spec, profile: Profile) -> Spec:
    """The settings for another system's model, as far as they are known without its file."""
    if not spec.asked:
        raise FairrecError("attribute_required", "An audit needs an `attribute` to compare by.")
    _require_rows(profile)
    if isinstance(spec, RunSpec):
        about_training = "refit", "min_user_interactions", "min_item_interactions", *_ABOUT_EVENTS
        _refuse_stated(spec, about_training, "is about training a model, and this run trains none")
        held_out = {} if "test" in spec.split.model_fields_set else {"test": OUTSIDE_TEST_SHARE}
        split, model = spec.split.model_copy(update=held_out), ModelSpec(kind=OUTSIDE)
        spec = spec.model_copy(update={"split": split, "model": model, "refit": False})
        _check_method(spec)
        if objective := spec.objective or objective_of(spec):
            _check_criteria(spec, objective)
    return resolve_requirements(spec, profile, None, None)


def resolve_requirements[Spec: AuditSpec](
    spec: Spec, profile: Profile, criterion: str | None, score_tolerance: float | None
) -> Spec:
    """Give each requirement the default `criterion` and its bound, where those are known."""

    def resolved(requirement: Requirement) -> Requirement:
        requirement = _with_stored_names(requirement, profile)
        _check_attributes(requirement, profile)
        if not (name := requirement.criterion or criterion):
            return requirement
        requirement = requirement.model_copy(update={"criterion": name})
        return criterion_class(name).resolve(requirement, profile, score_tolerance)

    spec = _each_requirement(spec, resolved)
    _check_disclosure(spec, profile)
    return spec


def objective_of(spec: AuditSpec) -> Objective | None:
    """The objective that the first stated criterion is about."""
    for requirement in spec.asked:
        if requirement.criterion:
            about = criterion_class(requirement.criterion).about
            return "ranking" if about == "lists" else "rating"
    return None


def with_objective(spec: RunSpec, objective: Objective) -> ResolvedRunSpec:
    seed = spec.seed if spec.split.seed is None else spec.split.seed
    split = spec.split.model_dump() | {"seed": seed}
    own = spec.model_dump(include=set(RunSpec.model_fields))
    resolved = ResolvedRunSpec.model_validate(own | {"objective": objective, "split": split})
    _check_criteria(resolved, objective)
    _check_method(resolved)
    return resolved


def _each_requirement[Spec: AuditSpec](
    spec: Spec, change: Callable[[Requirement], Requirement]
) -> Spec:
    if spec.requirements:
        return spec.model_copy(update={"requirements": list(map(change, spec.requirements))})
    own = Requirement(**spec.model_dump(include=set(Requirement.model_fields)))
    return spec.only(change(own))


def _require_rows(profile: Profile) -> None:
    if not profile.interactions:
        raise FairrecError("too_few_interactions", "The dataset has no rows left.")


def _with_stored_names(requirement: Requirement, profile: Profile) -> Requirement:
    names = [stored_name(column, profile.attributes) for column in requirement.columns]
    bins = requirement.bins
    if isinstance(bins, dict):
        bins = {stored_name(column, profile.attributes): cuts for column, cuts in bins.items()}
    attribute = names[0] if isinstance(requirement.attribute, str) else names or None
    column = requirement.column and stored_name(requirement.column, profile.item_values)
    return requirement.model_copy(update={"attribute": attribute, "bins": bins, "column": column})


def _check_criteria(spec: RunSpec, objective: Objective) -> None:
    for name in [each.criterion for each in spec.requirements or [spec] if each.criterion]:
        about = criterion_class(name).about
        needed = "ranking" if about == "lists" else "rating"
        if needed != objective:
            raise FairrecError(
                "unsupported_combination",
                f"`{name}` is about {about}, so it needs `objective: {needed}`. One run corrects "
                "either scores or lists: make two runs if you need both.",
            )


def _check_method(spec: RunSpec) -> None:
    if not spec.fine_tunes:
        return
    if spec.model.kind != "factors" or spec.objective == "ranking":
        cause = "trains fairrec's own model further, with `objective: rating`"
    elif len(spec.asked) > 1 or spec.first.criterion not in _PAPERS_CRITERIA:
        cause = "meets one requirement, on `demographic_parity` or `equal_opportunity`"
    else:
        return
    raise FairrecError(
        "unsupported_combination", f"`{spec.method}` {cause}. Use `method: posterior`."
    )


_PAPERS_CRITERIA = ("demographic_parity", "equal_opportunity")


def _check_attributes(requirement: Requirement, profile: Profile) -> None:
    for column in requirement.columns:
        attribute = profile.attributes.get(column)
        if attribute is None:
            raise unknown_name("attribute", [column], [*profile.attributes])
        binned = column in requirement.cuts
        too_many = attribute.distinct > MAX_GROUPS and not (binned or requirement.merge)
        if attribute.distinct < 2 or too_many:
            raise group_count_error(column, attribute.distinct)
        named = attribute.distinct <= MAX_GROUPS and not (binned or requirement.merge)
        if named and len(attribute.groups) < 2:
            raise FairrecError(
                "group_too_small",
                f"Comparing by {column!r} takes at least two groups that {MIN_GROUP_USERS} or more "
                "users disclosed. Join small groups with `merge`, or ask more users.",
            )
        if binned and not attribute.numeric:
            raise FairrecError(
                "not_numeric", f"`bins` works only on numbers, and {column!r} holds text."
            )


def _check_disclosure(spec: AuditSpec, profile: Profile) -> None:
    columns = {name: profile.attributes[name] for each in spec.asked for name in each.columns}
    for name, attribute in columns.items():
        if isinstance(spec, RunSpec) and spec.method == "oracle":
            who, advice = "`oracle`", "Use `posterior` or `drfo` instead."
        elif spec.simulate:
            who, advice = "`simulate`", "Leave it out."
        else:
            break
        if (share := attribute.disclosed_share) < 1:
            cause = f"{who} needs every user's {name!r}, and {share:.1%} disclosed it."
            raise FairrecError("needs_full_labels", f"{cause} {advice}")

    if simulate := spec.simulate:
        hides = simulate.known_ratio < 1 and simulate.refuse_ratio < 1
        is_open = hides and profile.consent["unstated"] > 0
    else:
        is_open = any(attribute.without_stated_consent for attribute in columns.values())
    if is_open and spec.assume_consent is None:
        raise FairrecError(
            "consent_required",
            "Some users neither disclosed the attribute nor stated `allow_inference`. Set "
            "`assume_consent`: true lets fairrec estimate their groups in memory, which gives a "
            "fairer model and narrower intervals; false treats them as having refused. A user's "
            "own refusal always holds.",
        )
