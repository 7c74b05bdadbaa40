"""Who disclosed which group, and who permits a guess."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from fairrec.data.dataset import ALLOWED, REFUSED, UNDISCLOSED, Attribute, Dataset
from fairrec.errors import FairrecError
from fairrec.results import MIN_GROUP_USERS, Stratum
from fairrec.spec import MAX_GROUPS, AuditSpec, Simulation
from fairrec.types import Floats, Ints, Mask


@dataclass(frozen=True)
class Membership:
    """All that training may know about groups."""

    names: list[str]
    group: Ints
    """For each user an index into `names`, or `UNDISCLOSED`."""
    consent: Mask
    """Users whose history the classifier may see, whether or not they disclosed."""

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
        return ~self.disclosed & ~self.consent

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

    def check_sizes(self) -> None:
        sizes = self.sizes(self.disclosed)
        if small := [
            n for n, size in zip(self.names, sizes, strict=True) if size < MIN_GROUP_USERS
        ]:
            raise FairrecError(
                "group_too_small",
                f"Fewer than {MIN_GROUP_USERS} users disclosed {', '.join(map(repr, small))}: "
                "too few to measure without exposing them. Merge groups (`bins` does it for "
                "numbers), or list such values under `missing_values` when uploading.",
            )


def one_hot(group: Ints, n_groups: int) -> Floats:
    """Users by groups; the row of an undisclosed user is zero."""
    return np.asarray(group[:, None] == np.arange(n_groups), np.float64)


def read_membership(dataset: Dataset, spec: AuditSpec) -> Membership:
    """The groups of `spec.attribute`. A partly disclosed intersection is undisclosed."""
    columns = [_binned(dataset.attributes[name], spec.cuts.get(name)) for name in spec.columns]
    codes = np.column_stack([column.codes for column in columns])
    disclosed = (codes != UNDISCLOSED).all(axis=1)
    inverse = np.zeros(disclosed.sum(), int)
    for column in columns:  # `np.unique` over whole rows is far slower
        numbers = inverse * len(column.values) + column.codes[disclosed]
        _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    combinations = codes[disclosed][first]
    if not 2 <= len(combinations) <= MAX_GROUPS:
        raise group_count_error(" & ".join(spec.columns), len(combinations))
    group = np.full(dataset.n_users, UNDISCLOSED)
    group[disclosed] = inverse
    names = [
        " & ".join(column.values[code] for column, code in zip(columns, row, strict=True))
        for row in combinations
    ]
    # `assume_consent` is left open only where it concerns no undisclosed user.
    refusing = spec.assume_consent is False
    consent = dataset.consent == ALLOWED if refusing else dataset.consent != REFUSED
    return Membership(names, group, consent)


def group_count_error(attribute: str, count: int) -> FairrecError:
    if count < 2:
        found = "only one group" if count else "no group"
        return FairrecError(
            "too_few_groups", f"Users disclosed {found} of {attribute!r}; a gap needs two."
        )
    return FairrecError(
        "too_many_groups",
        f"{attribute!r} has {count} groups and the limit is {MAX_GROUPS}. Cut a numeric "
        "attribute with `bins`, or merge values in the users file.",
    )


def _binned(attribute: Attribute, cuts: list[float] | None) -> Attribute:
    if cuts is None:
        return attribute
    edges = [np.format_float_positional(cut, trim="-") for cut in cuts]
    names = [f"<{edges[0]}", *(f"{a}-{b}" for a, b in pairwise(edges)), f">={edges[-1]}"]
    bin_of_value = np.searchsorted(cuts, np.array(attribute.values, float), side="right")
    return Attribute(names, np.append(bin_of_value, UNDISCLOSED)[attribute.codes])
