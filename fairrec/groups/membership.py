"""Who disclosed which group, and who consented to inference."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fairrec.data.dataset import ALLOWED, REFUSED, UNDISCLOSED, UNSTATED, Attribute, Dataset
from fairrec.errors import FairrecError
from fairrec.groups.naming import folded, nameable, named_groups, quoted, renumbered, sizes_of
from fairrec.results import MIN_GROUP_USERS, Stratum
from fairrec.spec import MAX_GROUPS, AuditSpec, Simulation
from fairrec.types import Floats, Ints, Mask

ROUNDING = 0.02
"""How far stated population shares may be from adding up to 1."""


@dataclass(frozen=True)
class Membership:
    """All that training may know about groups."""

    names: list[str]
    group: Ints
    """For each user an index into `names`, or `UNDISCLOSED`."""
    consent: Mask
    """Users whose history the classifier may see, whether or not they disclosed."""
    rare: Mask | bool = False
    """Users who disclosed a group that is too small to compare. They have no group or consent."""
    unstated: Mask | bool = False
    """Users who neither allowed nor refused inference."""
    population: Floats | None = None
    """Each group's known share of the compared users."""

    @property
    def n_groups(self) -> int:
        return len(self.names)

    @cached_property
    def disclosed(self) -> Mask:
        return self.group >= 0

    @cached_property
    def labelled(self) -> Mask:
        """The users whom the classifier learns from."""
        return self.disclosed & self.consent

    @cached_property
    def inferred(self) -> Mask:
        return ~self.disclosed & self.consent

    @cached_property
    def not_inferred(self) -> Mask:
        return ~self.disclosed & ~self.consent & ~self.left_out

    @cached_property
    def left_out(self) -> Mask:
        """The users of groups that too few disclosed. They are in no stratum and in no figure."""
        return np.broadcast_to(self.rare, self.group.shape)

    @cached_property
    def consent_assumed(self) -> Mask:
        return self.consent & self.unstated

    @property
    def strata(self) -> dict[Stratum, Mask]:
        return {
            "disclosed": self.disclosed,
            "inferred": self.inferred,
            "not_inferred": self.not_inferred,
        }

    def sizes(self, among: Mask) -> Ints:
        """Disclosed users in each group."""
        return np.bincount(self.group[among & self.disclosed], minlength=self.n_groups)

    @cached_property
    def shares(self) -> Floats:
        """Each group's share of the disclosed users."""
        sizes = self.sizes(self.disclosed)
        shares: Floats = sizes / sizes.sum()
        return shares

    def simulated(self, simulation: Simulation, seed: int) -> Self:
        """Hide users' groups at random; who is hidden does not depend on any attribute."""
        order = np.random.default_rng([seed, 1]).permutation(len(self.group))
        hidden = order[round(simulation.known_ratio * len(order)) :]
        group, consent = self.group.copy(), self.consent.copy()
        group[hidden] = UNDISCLOSED
        consent[hidden[: round(simulation.refuse_ratio * len(hidden))]] = False
        return replace(self, group=group, consent=consent)

    def without_rare_groups(self) -> Self:
        """Leave out the groups that are too small to measure without exposing their users."""
        kept = self.sizes(self.disclosed) >= MIN_GROUP_USERS
        if kept.sum() < 2:
            raise FairrecError(
                "group_too_small",
                f"Comparing groups takes at least two that {MIN_GROUP_USERS} or more users "
                f"disclosed, and there is {'only one' if kept.any() else 'none'}. Join small "
                "groups with `merge`, move the cut points of `bins`, or ask more users.",
            )
        group = renumbered(self.group, np.where(kept, kept.cumsum() - 1, UNDISCLOSED))
        rare = self.left_out | (self.disclosed & (group == UNDISCLOSED))
        known = self.population
        return replace(
            self,
            names=[name for name, keep in zip(self.names, kept, strict=True) if keep],
            group=group,
            consent=self.consent & ~rare,
            rare=rare,
            population=None if known is None else known[kept] / known[kept].sum(),
        )


def one_hot(group: Ints, n_groups: int) -> Floats:
    """Users by groups; the row of an undisclosed user is zero."""
    return np.asarray(group[:, None] == np.arange(n_groups), np.float64)


def read_membership(dataset: Dataset, spec: AuditSpec) -> Membership:
    """The groups of `spec.attribute`, without those that are too rare to compare."""
    attribute = " & ".join(spec.columns)
    groups, columns = named_groups(dataset, spec)
    sizes = sizes_of(groups)
    common = sizes[sizes >= MIN_GROUP_USERS]
    # A few odd answers do not count toward the limit. Answers that are mostly rare ones do.
    count = len(common) if common.sum() >= 0.9 * sizes.sum() else len(sizes)
    if len(sizes) < 2 or count > MAX_GROUPS:
        raise group_count_error(attribute, len(sizes))
    # `assume_consent` is left open only where it concerns no undisclosed user.
    refusing = spec.assume_consent is False
    membership = Membership(
        groups.values,
        groups.codes,
        consent=dataset.consent == ALLOWED if refusing else dataset.consent != REFUSED,
        unstated=dataset.consent == UNSTATED,
        population=_population(groups, spec.population_shares),
    ).without_rare_groups()
    for name, column in zip(spec.columns, columns, strict=True):
        if not np.ptp(column.codes[membership.disclosed]):
            raise FairrecError(
                "too_few_groups",
                f"All compared users are in one group of {name!r}, so this is no comparison by "
                f"{attribute!r}. Change its `bins` or `merge`, or take it out of `attribute`.",
            )
    return membership


def group_count_error(attribute: str, count: int) -> FairrecError:
    if count < 2:
        found = "only one group" if count else "no group"
        return FairrecError(
            "too_few_groups",
            f"Users disclosed {found} of {attribute!r}; a gap needs two. Any `bins` or `merge` "
            "must leave users in two groups.",
        )
    return FairrecError(
        "too_many_groups",
        f"{attribute!r} has {count} groups and the limit is {MAX_GROUPS}. Cut a numeric "
        "attribute with `bins`, or join values with `merge`.",
    )


def _population(groups: Attribute, stated: dict[str, float] | None) -> Floats | None:
    """`population_shares` by group. A rare group needs none."""
    if not stated:
        return None
    by_name = {folded(name): share for name, share in stated.items()}
    shares = np.array([by_name.get(folded(name), 0.0) for name in groups.values])
    present, shown = set(map(folded, groups.values)), nameable(groups)
    if unknown := [name for name in stated if folded(name) not in present]:
        raise FairrecError(
            "unknown_group",
            f"`population_shares` names {quoted(unknown)}. The groups are {quoted(shown)}.",
        )
    least = dict(zip(groups.values, sizes_of(groups) / len(groups.codes), strict=True))
    if len(by_name) < len(stated):
        problem = "names a group twice"
    elif missing := [name for name in shown if not by_name.get(folded(name))]:
        problem = f"needs a share above 0 for {quoted(missing)}"
    elif abs(shares.sum() - 1) > ROUNDING + 1e-9:
        problem = f"adds up to {shares.sum():.3g}, and must add up to 1"
    elif low := [name for name in shown if by_name[folded(name)] < least[name] - ROUNDING]:
        problem = f"gives {quoted(low)} fewer users than disclosed that group"
    else:
        return shares
    raise FairrecError(
        "invalid_population_shares",
        f"`population_shares` {problem}. Give each group's share of this dataset's users, or "
        "leave the setting out.",
    )
