"""What a run or an audit finds. Figures describe groups, never one person."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

Verdict = Literal["pass", "fail", "inconclusive"]
Stratum = Literal["disclosed", "inferred", "not_inferred"]

MIN_GROUP_USERS = 5
"""A figure about fewer users could expose one of them, and is withheld (null)."""


class Finding(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)


class Interval(Finding):
    """An estimate and its 95% interval."""

    estimate: float
    low: float
    high: float


class Measure(Interval):
    true: float | None = None
    """Set only where the evaluation knows every user's attribute."""


class Gap(Measure):
    """The largest absolute difference between two groups' means."""

    disclosed_only: float | None = None
    """The gap among the users who disclosed."""
    worst_case: float | None = None
    """The largest gap that the classifier's error rates leave possible (the paper's equation
    10). It is far above any likely gap, and no verdict depends on it."""


class CategoryExposure(Finding):
    gap: Gap
    by_group: dict[str, Measure]
    """The category's share of each group's lists."""


class Exposure(Gap):
    """The gap of the most uneven category."""

    category: str
    by_category: dict[str, CategoryExposure]
    unmeasured: float = 0.0
    """The largest gap that a category with no figures could have. `high` is at least this."""


class GroupFigures(Finding):
    mean_score: Measure | None = None
    rmse: Measure | None = None
    ndcg: Measure | None = None
    recall: Measure | None = None
    coverage: float | None = None
    """Share of the catalogue in the lists of the group's disclosed users."""


class StratumFigures(Finding):
    """The criterion within disclosed, inferred or not-inferred users."""

    users: int
    gap: Measure
    deviation: dict[str, Measure | None]
    """Each group's mean in this stratum, less the mean of all users (the paper's Figure 4)."""


class UserCounts(Finding):
    """The users whose scores or lists were judged."""

    disclosed: int
    inferred: int
    not_inferred: int
    consent_assumed: int | None = None
    """Those of the inferred users who never said whether they allow it."""
    left_out: int = 0
    """Users in groups that are too small to compare. They are in none of the other counts."""


class BiasRow(Finding):
    """One group's selections. The counted figures are null if too few of its users were judged."""

    users: int | None = None
    """The number of judged users who disclosed this group."""
    rows: int | None = None
    """The number of those users' scores."""
    selected: int | None = None
    """How many of those scores are above the cut."""
    rate: float | None = None
    """`selected` over `rows` or, with `weighting: user`, the mean of the users' own rates."""
    impact_ratio: float | None = None
    """`rate` over the highest group's. Null if that is 0."""
    estimated_rate: Measure | None = None
    """For all of the group's users, whether or not they disclosed."""
    estimated_impact_ratio: float | None = None


class BiasTable(Finding):
    """Counts, rates and impact ratios, in the shape of New York City's bias-audit rule."""

    cut: float
    """Scores above this are selected: the `threshold`, or by default the median of all scores."""
    by_group: dict[str, BiasRow]
    unknown_users: int
    """Judged users who did not disclose their group."""
    withheld_users: int
    """Judged users who disclosed a group that is too small to show."""


class RequirementFinding(Finding):
    """The result for one requirement."""

    attribute: str | list[str]
    criterion: str
    tolerance: float | None = None
    min_ratio: float | None = None
    verdict: Verdict
    gap: Gap
    ratio: Measure | None
    """The lowest group's mean over the highest; null where a mean is negative."""
    by_group: dict[str, Measure]
    """Each group's mean."""
    category: str | None = None
    """`exposure`: the most uneven category, which `ratio` and `by_group` describe."""
    impact_ratios: dict[str, Measure] = {}
    """For mean scores: the ratio of selection rates if the top 10%, 25% or 50% are selected."""
    users: UserCounts | None = None
    disclosure: Literal["random", "self_selected"] | None = None
    """Whether who disclosed looks unrelated to what is judged; null where that cannot be tested."""
    reason: str | None = None
    """Why the verdict is worse than the gap and the ratio alone would make it."""
    budget_needed: float | None = None
    """Where the correction could not meet the requirement: an `accuracy_budget` that did on
    validation rows, if any did."""
    bias_table: BiasTable | None = None
    """For `selection_rate`, unless so few users are selected that it would expose them."""


class Accuracy(Finding):
    rmse: float | None = None
    ndcg: float | None = None
    recall: float | None = None
    coverage: float | None = None
    """Share of the catalogue that is in someone's list."""


class Evaluation(Accuracy):
    """One model's audit. Without an attribute it holds accuracy alone."""

    verdict: Verdict | None = None
    """The worst of the requirements' verdicts."""
    requirements: list[RequirementFinding] = []
    """In the order of the settings. The fields below describe the first one's attribute."""
    covers: Literal["scores", "lists"] | None = None
    dp: Gap | None = None
    equal_opportunity: Gap | None = None
    exposure: Exposure | None = None
    ratio: Measure | None = None
    """The lowest group mean of the criterion over the highest."""
    impact_ratios: dict[str, Measure] = {}
    """The ratio of the groups' selection rates if the top 10%, 25% or 50% are selected."""
    kept: float | None = None
    """For corrected lists: the share of each list that the base model had listed too."""
    by_group: dict[str, GroupFigures] = {}
    strata: dict[Stratum, StratumFigures | None] = {}
    assumption: str | None = None
    """What the intervals assume, in words."""
    bias_to_change_verdict: float | None = None
    """How far the gap among undisclosed users would have to lie from its estimate, unseen, for
    the verdict to be another. Null where everyone disclosed."""


class GroupData(Finding):
    users: int
    interactions: int
    positive_share: float | None
    """Null for another system's file with no labels."""


class DataSummary(Finding):
    """The rows left by the filters or, for another system's model, those of its file."""

    users: int
    items: int
    interactions: int
    groups: dict[str, GroupData] = {}
    """Counts users whose group the evaluation knows."""
    fingerprint: str
    """Hash of the content of the dataset, or of another system's file."""
    dataset_fingerprint: str | None = None
    """With another system's file: the hash of the dataset that gave the groups."""
    lists: int | None = None
    """How many lists that file has."""
    list_length: int | None = None
    """How many places of each were judged: `k`, unless the lists are shorter."""
    live: bool = False
    """Whether the rows are what an alias served, and not a file."""
    until: datetime | None = None
    """When the latest event that the run read took place."""
    events: int | None = None
    """`ranking`: how many events count, as positives or as dislikes."""
    event_kinds: list[str] = []
    """The kinds of event that the data has."""
    events_ignored: int | None = None
    """Those that say nothing of the user's taste, such as impressions."""
    events_before_window: int | None = None
    """Those from before `window_days`. They train nothing, but their items count as seen."""
    test_from: datetime | None = None
    """Where one cut in time split the rows: the test rows are those from this moment on."""
    test_rows: int | None = None
    test_users: int | None = None
    """Users with both a history and a positive test row. Lists' accuracy is the mean over them."""
    sampled_users: int | None = None
    """On large data with `refit`: `test` and `baseline` are about a sample of so many users."""
    items_without_rows: int | None = None
    """Items that nobody has had yet, which the model knows by their descriptions."""
    available_at: datetime | None = None
    """Where items have dates: the judged lists hold only the items available at this moment."""
    items_available: int | None = None


class ReconstructionQuality(Finding):
    auc: float
    """How well histories predict the disclosed users' groups, by cross-validation: 0.5 is chance
    and 1 is perfect. With more than two groups, it is the mean of each against the rest."""
    rho: dict[str, Interval]
    """The share of a group's rows whose user's group is guessed wrongly (the paper's Theorem 1)."""
    prior_mismatch: dict[str, float]
    """How far the guessed groups' shares differ from the true ones, as in the paper's appendix."""


class Candidate(Finding):
    """A model that the method tried, on validation rows."""

    strength: float
    """The strength of the correction, where 0 is the base model."""
    step: int | None = None
    rmse: float | None = None
    ndcg: float | None = None
    kept: float | None = None
    gap: float
    """Of the first requirement."""
    gap_sd: float
    within_budget: bool
    chosen: bool = False


class Validation(Finding):
    metric: Literal["rmse", "ndcg"]
    baseline: float
    limit: float
    """The worst value that `accuracy_budget` allows."""
    model: float


class AgainstLive(Finding):
    """A refreshed model's accuracy beside the live one's, on rows that neither was trained on."""

    metric: Literal["rmse", "ndcg"]
    rows: Literal["latest", "own"]
    """`latest`: the same rows, which are new to the live model. `own`: too few were, so each
    model's own test rows."""
    users: int
    live: float
    model: float
    gain: Interval
    """How much more accurate the new model is, as a share of the live model's figure."""


class AuditResult(Finding):
    data: DataSummary
    users: UserCounts | None = None
    reconstruction: ReconstructionQuality | None = None
    test: Evaluation
    notes: list[str] = []
    """What a reader should know before relying on the figures."""
    timings: dict[str, float] = {}
    """Seconds for each stage."""
    versions: dict[str, str] = {}

    @property
    def decisive(self) -> Evaluation:
        """The audit that the verdict follows."""
        return self.test


class RunResult(AuditResult):
    baseline: Evaluation
    """The audit of the base model, before its correction."""
    popularity: Accuracy
    """Lists of the most popular items, for comparison."""
    validation: Validation | None
    """Null for another system's model whose file has no labels."""
    frontier: list[Candidate] = []
    chosen: dict[str, float] = {}
    """The settings that the searches arrived at."""
    served: Evaluation | None = None
    """With `refit`: the audit of the served model, which was trained on all rows. Its NDCG and
    recall are those of `test`, which stays held out."""
    against_live: AgainstLive | None = None
    """In a run that a refresh made: its accuracy beside that of the model it was to replace."""
    device: str

    @property
    def decisive(self) -> Evaluation:
        """The audit of the model that is served."""
        return self.served or self.test
