"""A run's settings: the one definition, which is also the API's request body."""

from datetime import UTC, date, datetime
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from fairrec.registry import CRITERIA, MODELS

OUTSIDE = "outside"
"""The `model.kind` of a run that corrects another system's model."""

if TYPE_CHECKING:
    type Criterion = str
else:
    Criterion = Literal[*CRITERIA]
Method = Literal["mf", "oracle", "regk", "flrsa", "cgl", "drfo", "posterior"]
Objective = Literal["rating", "ranking"]
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]
Values = Annotated[list[Name], Field(min_length=1, max_length=1000)]
Share = Annotated[float, Field(ge=0, le=1)]
Strength = Annotated[float, Field(gt=0, le=1e4)]
Steps = Annotated[int, Field(ge=1, le=10_000)]
Ratio = Annotated[float, Field(gt=0, le=1)]
LearningRate = Annotated[float, Field(gt=0, le=1)]
EventWeight = Annotated[float, Field(ge=0, le=1e4)]

MAX_GROUPS = 32
Cuts = Annotated[list[float], Field(max_length=MAX_GROUPS, fail_fast=True)]
MAX_REQUIREMENTS = 20
BASE_MODEL_SETTINGS = {
    "objective", "positive_above", "min_user_interactions", "min_item_interactions",
    "split", "model", "k", "event_weights", "repeats", "window_days",
}  # fmt: skip
"""Runs on one dataset that agree in these have the same base model."""


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class SplitSpec(Settings):
    by: Literal["random", "stratified", "time"] | None = None
    """Hold out rows of each user at random, at random within each label, or the latest. Default:
    `time` with `at: auto` for `ranking` on data with timestamps, and otherwise `random`."""
    at: Literal["auto"] | datetime | None = None
    """`ranking` only: one cut in time for everyone. Rows from this date on (UTC) are the test
    rows. `auto` chooses a late date, and falls back to each user's latest rows if too few users
    span it."""
    validation: float = Field(0.1, ge=0.01, le=0.4)
    """Share of rows that chooses among models."""
    test: float = Field(0.1, ge=0.01, le=0.4)
    """Share of rows that only the audit sees."""
    seed: int | None = Field(None, ge=0, lt=2**32)
    """Seed of the split and the base model. Default: the run's."""

    @field_validator("at", mode="before")
    @classmethod
    def _read_date(cls, at: object) -> object:
        if at is None or at == "auto":
            return at
        try:  # A bare number could be a year, seconds or milliseconds.
            moment = datetime.fromisoformat(at.isoformat() if isinstance(at, date) else at)  # type: ignore[arg-type]
        except TypeError, ValueError:
            raise ValueError("give a date such as 2025-03-01, a date and time, or `auto`") from None
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    @model_validator(mode="after")
    def _check_cut(self) -> Self:
        if self.at and self.by not in (None, "time"):
            raise ValueError(f"`at` cuts the rows by time, so it cannot go with `by: {self.by}`")
        return self


class Simulation(Settings):
    """For studies on fully labelled data: pretend to know less."""

    known_ratio: float = Field(1.0, gt=0, le=1)
    """Share of users who keep their attribute."""
    refuse_ratio: Share = 0.0
    """Share of the others who refuse inference."""
    flip_ratio: float | None = Field(None, ge=0, le=0.5)
    """Instead of a classifier, use the true attribute, wrong for this share of users."""


class ModelSpec(Settings):
    """The base model. What is left out is searched on validation rows."""

    kind: str | None = Field(None, json_schema_extra={"enum": [*MODELS, OUTSIDE, None]})
    """Default: `blend` for `ranking`, and `factors` for `rating`. `outside` is set by fairrec on
    a run that corrects another system's model."""
    factors: int = Field(32, ge=1, le=512)
    regularisation: Strength | None = None
    """Weight of the squared factors against the summed loss."""
    confidence: Strength | None = None
    """`ranking` only: the extra weight of an observed pair (alpha in Hu et al., 2008)."""
    popularity_penalty: Share | None = None
    """`ranking` only: an item's regularisation grows with its positive rows to this power."""
    max_steps: Steps | None = None

    @field_validator("kind")
    @classmethod
    def _check_kind(cls, kind: str | None) -> str | None:
        if kind not in (*MODELS, OUTSIDE, None):
            raise ValueError(f"the kinds of model are {', '.join(MODELS)}")
        return kind


class PenaltySpec(Settings):
    """For `oracle`, `regk`, `flrsa` and `cgl`."""

    strengths: list[Strength] = Field([0.01, 0.05, 0.1, 0.5, 1, 5, 10], min_length=1, max_length=20)
    """The lambdas to search."""
    learning_rate: LearningRate = 1e-3
    max_steps: Steps = 100
    """For each lambda; training stops sooner once it has converged."""


class DrfoSpec(Settings):
    strength: Strength = 10.0
    """Lambda of equation 11."""
    learning_rate: LearningRate = 1e-3
    adversary_rate: LearningRate = 3e-3
    """Step size of the distributions Q. A faster adversary makes the gap swing widely."""
    max_steps: Steps = 500


class Requirement(Settings):
    """Which groups to compare, by what, and how far apart they may be."""

    attribute: Name | Annotated[list[Name], Field(min_length=1, max_length=4)] | None = None
    """A column, or several for their intersection."""
    bins: Cuts | Annotated[dict[Name, Cuts], Field(max_length=4)] | None = None
    """Rising cut points for a numeric attribute: `[30, 50]` gives `<30`, `30-50` and `>=50`.
    In an intersection, name the column: `{"age": [30, 50]}`."""
    merge: Annotated[dict[Name, Values], Field(max_length=MAX_GROUPS)] | None = None
    """Groups to compare as one, under a new name: `{"not single": ["married", "widowed"]}`."""
    population_shares: Annotated[dict[Name, Share], Field(max_length=MAX_GROUPS)] | None = None
    """Each group's known share of all users, as in `{"F": 0.3, "M": 0.7}`."""
    criterion: Criterion | None = None
    """Default: `demographic_parity` for scores, `exposure` for lists."""
    tolerance: float | None = Field(None, gt=0, le=1e300)
    """The largest gap that passes, in the criterion's own units. The default is 0.03 for
    `exposure` and 0.01 for mean scores, or a twentieth of the sd of another system's scores."""
    min_ratio: Ratio | None = None
    """The least ratio of the lowest group's mean to the highest that passes. The default is 0.8
    for `selection_rate` and `quality`, and 0.95 for `item_value`."""
    min_impact_ratio: Share | None = None
    """Mean scores also fail where the groups' shares of the top 10, 25 or 50% of scores are shown
    to have a lower ratio. The default is 0.8, unless you state another bound."""
    threshold: float | None = None
    """`selection_rate`: a score above this is selected."""
    top_share: float | None = Field(None, gt=0, lt=1)
    """`selection_rate`: this share of all scores is selected, the highest. Default: 0.5."""
    column: Name | None = None
    """`item_value`: the numeric column of the items file."""
    categories: Annotated[list[Name], Field(min_length=1, max_length=200)] | None = None
    """The categories whose exposure is measured and corrected. Default: all."""

    @property
    def columns(self) -> list[str]:
        return [self.attribute] if isinstance(self.attribute, str) else self.attribute or []

    @property
    def cuts(self) -> dict[str, list[float]]:
        """`bins` by column."""
        if isinstance(self.bins, list):
            return dict.fromkeys(self.columns, self.bins)
        return self.bins or {}

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("`attribute` names a column twice")
        if not self.columns and (self.bins or self.merge or self.population_shares):
            raise ValueError("`bins`, `merge` and `population_shares` need an `attribute`")
        if self.threshold is not None and self.top_share is not None:
            raise ValueError("give `threshold` or `top_share`, and not both")
        if isinstance(self.bins, list) and len(self.columns) > 1:
            raise ValueError('in an intersection `bins` names its column, as in {"age": [30]}')
        for column, cuts in self.cuts.items():
            if column not in self.columns:
                raise ValueError(f"`bins` names {column!r}, which is not in `attribute`")
            if not 0 < len(cuts) < MAX_GROUPS or any(a >= b for a, b in pairwise(cuts)):
                raise ValueError(f"`bins` takes 1 to {MAX_GROUPS - 1} rising cut points")
        return self


class AuditSpec(Requirement):
    """What to measure, and between whom. State one requirement in these settings' own fields, or
    any number in `requirements`."""

    requirements: (
        Annotated[list[Requirement], Field(min_length=1, max_length=MAX_REQUIREMENTS)] | None
    ) = None
    """Each gets a finding, and the verdict is the worst of them."""
    assume_consent: bool | None = None
    """Whether an empty `allow_inference` permits inference. A stated `false` always wins."""
    weighting: Literal["interaction", "user"] = "interaction"
    """What counts once in a group's mean: each row or list, or each user."""
    positive_above: float | None = None
    """Ratings above this are positive. Default: the middle of the scale."""
    k: int = Field(10, ge=1, le=100)
    """Length of the lists that are judged."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The same seed, data, device and number of threads give the same result."""
    simulate: Simulation | None = None

    @property
    def asked(self) -> list[Requirement]:
        """The requirements, in whichever way they were stated."""
        return self.requirements or ([self._own_requirement] if self.columns else [])

    @property
    def first(self) -> Self:
        """These settings with the first requirement alone, which `dp` and its like describe."""
        return self.only(self.requirements[0]) if self.requirements else self

    def only(self, requirement: Requirement) -> Self:
        """These settings with one requirement, stated in their own fields."""
        return self.model_copy(update=dict(requirement) | {"requirements": None})

    @property
    def _own_requirement(self) -> Requirement:
        own = {name: getattr(self, name) for name in Requirement.model_fields}
        return Requirement.model_construct(**own)

    @model_validator(mode="after")
    def _check_requirements(self) -> Self:
        if self.requirements:
            if own := [name for name, value in self._own_requirement if value is not None]:
                raise ValueError(f"with `requirements`, `{own[0]}` belongs inside each of them")
            if not all(requirement.columns for requirement in self.requirements):
                raise ValueError("each of the `requirements` needs an `attribute`")
        if self.simulate and not self.asked:
            raise ValueError("`simulate` needs an `attribute`")
        return self


class RunSpec(AuditSpec):
    """What to train, and how to audit it."""

    method: Method
    """How the model is corrected. `posterior` is the one to serve, and `mf` makes no correction."""
    objective: Objective | None = None
    """Default: `rating` for a small scale such as 1 to 5, `ranking` where there are no ratings."""
    accuracy_budget: float = Field(0.02, ge=0, le=0.5)
    """The share of the base model's accuracy on validation rows that the correction may cost."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train. `auto` uses a GPU if there is one."""
    min_user_interactions: int = Field(1, ge=1, le=10**6)
    """Users with fewer rows than this are left out of training."""
    min_item_interactions: int = Field(1, ge=1, le=10**6)
    """Then items with fewer rows are left out. Above 1, so are items with no rows yet."""
    event_weights: Annotated[dict[Name, EventWeight], Field(max_length=1000)] | None = None
    """`ranking` only: what each kind of event counts, as in `{"view": 1, "apply": 8}`. A kind
    with 0 is not a positive. Usual kinds have default weights."""
    repeats: bool | None = None
    """`ranking` only: whether lists may hold items that the user has already had. Default: yes,
    if the split is by time and users often come back to the same items."""
    window_days: float | None = Field(None, gt=0, le=36_500)
    """`ranking` only: learn from just so many days, counted back from the latest event."""
    split: SplitSpec = SplitSpec()
    refit: bool | None = None
    """Once settings are chosen, train the served model on all rows and correct it again. The
    verdict is then that model's. Default: true for `ranking`, and false for `rating`."""
    model: ModelSpec = ModelSpec()
    penalty: PenaltySpec = PenaltySpec()
    drfo: DrfoSpec = DrfoSpec()
    fine_tuning: Literal["projected", "paper"] = "projected"
    """The step of `drfo` and its baselines. With `paper`, a user's scores reveal what that user
    disclosed, so such a model is for studies and cannot be promoted."""

    @property
    def reveals_answers(self) -> bool:
        return self.fine_tunes and self.fine_tuning == "paper"

    @property
    def fine_tunes(self) -> bool:
        """Whether the method is one of the paper's, which train the model itself further."""
        if self.method == "oracle":
            return self.objective == "rating" and self.model.kind != OUTSIDE
        return self.method not in ("mf", "posterior")

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        if self.method != "mf" and not self.asked:
            raise ValueError(f"`{self.method}` needs an `attribute` to be fair about")
        if self.method == "cgl" and self.simulate and self.simulate.flip_ratio is not None:
            raise ValueError("`cgl` needs a classifier's confidence, and `flip_ratio` has none")
        return self


class ResolvedSplitSpec(SplitSpec):
    by: Literal["random", "stratified", "time"]
    seed: int


class ResolvedModelSpec(ModelSpec):
    kind: str


class ResolvedRunSpec(RunSpec):
    """A run's settings, once those that depend on the data have been filled in."""

    objective: Objective
    split: ResolvedSplitSpec
    refit: bool
    model: ResolvedModelSpec
