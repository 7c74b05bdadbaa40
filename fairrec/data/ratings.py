"""What a dataset's ratings mean: which objective they suit, and which rows are positive."""

from typing import Literal

from fairrec.data.counts import RatingScale
from fairrec.data.profile import Profile
from fairrec.errors import FairrecError
from fairrec.spec import AuditSpec, Objective


def objective_for(profile: Profile) -> Objective:
    """`rating` only for a dataset that is mainly ratings on a usual scale."""
    # Beside a kind of event, a number off the usual scales is an amount, such as a price.
    amounts = profile.events and profile.ratings and _kind(profile.ratings) != "scale"
    if amounts or 2 * profile.unrated > profile.interactions:
        return "ranking"
    return default_objective(profile.ratings)


def default_objective(ratings: RatingScale | None) -> Objective:
    if ratings is None or ratings.distinct == 1:
        return "ranking"
    if _kind(ratings) == "scale":
        return "rating"
    raise FairrecError(
        "objective_required",
        f"The ratings run from {ratings.low:g} to {ratings.high:g}, and do not look like a usual "
        "scale. For counts or durations set `objective: ranking`; for ratings set `objective: "
        "rating` and `positive_above`. If the column holds timestamps, upload it under that name.",
    )


def positive_threshold(
    spec: AuditSpec, ratings: RatingScale | None, objective: Objective
) -> float | None:
    if objective == "rating" and (ratings is None or ratings.distinct == 1):
        raise FairrecError(
            "one_class",
            "`objective: rating` needs both liked and disliked rows, and this dataset has only "
            "one of the two. Use `objective: ranking`.",
        )
    if ratings is None:
        if spec.positive_above is not None:
            raise FairrecError("no_ratings", "There are no ratings: leave out `positive_above`.")
        return None
    threshold = spec.positive_above
    if threshold is None:
        return _default_threshold(ratings, objective)
    if threshold >= ratings.high or (objective == "rating" and threshold < ratings.low):
        raise FairrecError(
            "one_class",
            f"With `positive_above` {threshold:g} either all rows are positive or none is: the "
            f"ratings run from {ratings.low:g} to {ratings.high:g}. Choose a value in between.",
        )
    return threshold


def _default_threshold(ratings: RatingScale, objective: Objective) -> float | None:
    middle, kind = (ratings.low + ratings.high) / 2, _kind(ratings)
    if ratings.high <= 0 and ratings.distinct == 1:
        raise FairrecError(
            "one_class",
            f"Every rating is {ratings.high:g}, so no row is positive. If every row is a like, "
            "upload the file again and skip that column with the option `rename`.",
        )
    if objective == "ranking" and kind == "counts":
        # Every row is a use of the item, except one that counts nothing.
        return 0.0 if ratings.low <= 0 < ratings.high else None
    if _lowest_may_mean_unrated(ratings):
        raise FairrecError(
            "threshold_required",
            f"A rating of {ratings.low:g} may mean that none was given, and would train as the "
            "strongest dislike. If so, upload the file again with the option "
            f'`{{"interactions": {{"unrated": [{ratings.low:g}]}}}}`. If it is a real rating or '
            f"count, set `positive_above`: the middle of the scale is {middle:g}.",
        )
    if objective == "ranking" and kind == "either":
        raise FairrecError(
            "threshold_required",
            f"The numbers from {ratings.low:g} to {ratings.high:g} could be counts or ratings. "
            f"Set `positive_above`: 0 for counts, or for ratings the middle, {middle:g}.",
        )
    return middle


def _kind(ratings: RatingScale) -> Literal["scale", "counts", "either"]:
    """Stars gather in the middle or at the top. Counts gather at 1 and thin out from there."""
    if ratings.low < -10 or ratings.high > 10 or not 1 < ratings.distinct <= 41:
        return "counts"
    if ratings.low not in (0, 1) or ratings.high <= 1:
        return "scale"
    if ratings.rows is None:
        return "scale" if ratings.high in (5, 10) else "either"
    rows = {float(value): count for value, count in ratings.rows.items() if float(value)}
    if not all(map(float.is_integer, rows)):
        return "scale"
    ones, total = rows.get(1, 0), sum(rows.values())
    upper = sum(count for value, count in rows.items() if 2 * value > 1 + ratings.high) / total
    if ones == max(rows.values()) and upper < 0.25:
        return "counts" if upper < 0.1 and ones > 0.4 * total and len(rows) > 2 else "either"
    return "either" if ratings.high in (8, 9) else "scale"


def _lowest_may_mean_unrated(ratings: RatingScale) -> bool:
    """A 0 or -1 below a scale that starts at 1, and more common than the scale's own bottom."""
    if ratings.low not in (0, -1) or ratings.high < 3 or ratings.distinct < 3:
        return False
    if ratings.rows is None:
        return ratings.high <= 10 and ratings.distinct <= 41
    (_, lowest), *rows = sorted((float(value), count) for value, count in ratings.rows.items())
    bottom = sum(count for value, count in rows if value <= max(1, ratings.high / 10))
    return (ratings.low == -1 and rows[0][0] >= 1) or lowest > 1.25 * bottom
