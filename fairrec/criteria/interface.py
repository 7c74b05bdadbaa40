"""What the audit and the corrections ask of a criterion."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
from scipy.sparse import csc_array, csr_array

from fairrec.data.dataset import Dataset
from fairrec.data.profile import Profile
from fairrec.data.split import Rows
from fairrec.data.user_means import UserMeans
from fairrec.errors import FairrecError
from fairrec.groups.membership import Membership
from fairrec.output import Lists, Output, Scores
from fairrec.spec import AuditSpec, Requirement
from fairrec.types import Floats, Ints

_OPTIONS = ("min_ratio", "min_impact_ratio", "threshold", "top_share", "column")


@dataclass(frozen=True)
class Statistics:
    """One or more values for each user. The groups' weighted means of each are compared."""

    values: Floats | csc_array
    """Users by columns."""
    weight: Floats
    """How much each user counts; 0 for one with nothing to judge."""
    names: Sequence[str] = ()
    """Of the columns, if they are categories."""
    unmeasured: float = 0.0
    """The largest weighted total of a category that has no column."""
    unseen: Statistics | None = None
    """If some listed items cannot be measured: their share of each user's lists."""
    notes: list[str] = field(default_factory=list)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def with_nan(self, index: int) -> Floats:
        """A column, with NaN for the users who do not count."""
        return np.where(self.weight > 0, self.column(index), np.nan)

    def column(self, index: int) -> Floats:
        if isinstance(self.values, np.ndarray):
            return self.values[:, index]
        dense: Floats = self.values[:, [index]].toarray().ravel()
        return dense


@dataclass(frozen=True)
class Context:
    """What a criterion may use beside the output. It holds no test row and no hidden group."""

    catalogue: Dataset
    """Has the ids, categories and values of every item that the output may hold."""
    known_items: int
    """Items from this number on are in another system's file, and not in the dataset."""
    histories: Rows
    membership: Membership


@dataclass(frozen=True)
class Features:
    """Numbers about items, whose means the correction evens out between the groups' lists."""

    values: csr_array
    """Items by features."""
    bound: float
    """The largest gap in a mean that passes."""
    # The rest says how the features of an item that arrives later follow from its description.
    categories: dict[str, int] = field(default_factory=dict)
    """For each category, the feature that is 1 for its items."""
    no_category: int | None = None
    column: tuple[str, float] | None = None
    """The numeric column, and its mean, whose difference is the only feature."""


class Criterion(ABC):
    about: ClassVar[Literal["scores", "lists"]]
    title: ClassVar[str]
    compares: ClassVar[str]
    """Completes the sentence "The groups' ... differ"."""
    default_bound: ClassVar[dict[str, float]]
    """The `tolerance` or `min_ratio` of a requirement that states neither."""
    options: ClassVar[tuple[str, ...]] = ("min_ratio",)
    """The settings of a requirement that apply, beside its groups and `tolerance`."""
    needs_labels: ClassVar[bool] = False

    # What reports say of it. Texts may hold {k} and {column}.
    meaning: ClassVar[str] = ""
    """What is compared, for a reader who is new to it."""
    figure: ClassVar[str] = "mean"
    """The name of one group's figure. It may hold {category}."""
    shortfall: ClassVar[str] = (
        "The group {lowest} is worst off, with a {figure} of {low} against {high} for {highest}."
    )
    leaves_out: ClassVar[str] = ""
    """What a reader might wrongly take a pass to cover."""
    is_share: ClassVar[bool] = False
    """Whether its figures are written as percentages, and its gaps in percentage points."""
    only_judged: ClassVar[bool] = False
    """Whether no correction tries to meet it."""

    def __init__(self, spec: AuditSpec, context: Context) -> None:
        """`spec` has one resolved requirement, in its own fields."""
        self.spec, self.context = spec, context

    @classmethod
    def resolve(
        cls, requirement: Requirement, profile: Profile, score_tolerance: float | None
    ) -> Requirement:
        """Fill in the defaults, and refuse what cannot work on the dataset."""
        for option in _OPTIONS:
            if option not in cls.options and getattr(requirement, option) is not None:
                raise FairrecError(
                    "unsupported_combination",
                    f"`{option}` has no meaning for `{requirement.criterion}`. Leave it out.",
                )
        if unknown := sorted(set(requirement.categories or []) - set(profile.categories)):
            raise unknown_name("category", unknown, profile.categories)
        unbounded = requirement.tolerance is None and requirement.min_ratio is None
        return requirement.model_copy(update=cls.default_bound if unbounded else {})

    @classmethod
    def explain(cls, spec: AuditSpec) -> str:
        """`meaning`, for the one requirement in `spec`."""
        return cls.meaning.format(k=spec.k, column=spec.column)

    @abstractmethod
    def measure(self, output: Output, reference: Output) -> Statistics:
        """Measure `output`, with any thresholds or categories that `reference` would have."""


@dataclass(frozen=True)
class Aim:
    """What a correction of scores evens out: the mean, or else the share above a cut."""

    tolerance: float | None = None
    min_ratio: float | None = None
    top_share: float | None = None
    threshold: float | None = None
    weight: float = 1.0
    """Below 1 for an aim that should take less of the accuracy budget than its bound implies."""

    @property
    def is_mean(self) -> bool:
        return self.top_share is None and self.threshold is None


class ScoreCriterion(Criterion):
    about = "scores"
    positives_only: ClassVar[bool] = False

    def user_means(self, rows: Rows) -> UserMeans:
        return UserMeans(rows, self.spec.weighting, positives_only=self.positives_only)

    def measure(self, output: Output, reference: Output) -> Statistics:
        scores, means = scores_of(output), self.user_means(scores_of(output).rows)
        values = self.row_values(scores.values, scores_of(reference).values)
        return Statistics(means(values)[:, None], means.weight)

    @abstractmethod
    def row_values(self, scores: Floats, reference: Floats) -> Floats:
        """What is averaged over each user's rows."""

    def aims(self) -> list[Aim]:
        """What the correction should even out. With none, the criterion is only judged."""
        return []


class ListCriterion(Criterion):
    about = "lists"

    def weight(self, counts: Ints) -> Floats:
        """For users with so many lists each."""
        return (counts > 0 if self.spec.weighting == "user" else counts).astype(np.float64)

    def features(self, lists: Lists) -> Features | None:
        """What the correction should even out. With None, the criterion is only judged."""
        return None


def scores_of(output: Output) -> Scores:
    if output.scores is None:
        raise FairrecError("missing_column", "This criterion is about scores, and there are none.")
    return output.scores


def lists_of(output: Output) -> Lists:
    if output.lists is None:
        raise FairrecError("missing_column", "This criterion is about lists, and there are none.")
    return output.lists


def unknown_name(kind: str, unknown: Sequence[str], known: Sequence[str]) -> FairrecError:
    def listed(names: Sequence[str]) -> str:
        return ", ".join(map(repr, names[:20])) + (", ..." if names[20:] else "") or "none"

    cause = f"The dataset has no {kind} named {listed(unknown)}. It has {listed(known)}."
    return FairrecError(f"unknown_{kind.split()[-1]}", cause)
