"""What a dataset holds, in terms that expose nobody and that decide whether a run can start."""

from fairrec.results import Finding


class RatingScale(Finding):
    low: float
    high: float
    distinct: int


class AttributeProfile(Finding):
    disclosed_share: float
    distinct: int
    numeric: bool
    groups: dict[str, int]
    """Users in each group. Leaves out small groups, and all where the values are very many."""
    without_stated_consent: int
    """Undisclosed users whose `allow_inference` is empty."""


class Profile(Finding):
    interactions: int
    users: int
    items: int
    ratings: RatingScale | None
    timestamps: bool
    categories: list[str]
    attributes: dict[str, AttributeProfile]
    consent: dict[str, int]
    """Users whose `allow_inference` is `allowed`, `refused` or `unstated`."""
