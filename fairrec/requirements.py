"""A requirement prepared for a job: its criterion, and what may be known about its groups."""

from dataclasses import dataclass

from fairrec.criteria.interface import Context, Criterion
from fairrec.data.dataset import Dataset
from fairrec.data.split import Rows
from fairrec.groups.membership import Membership, read_membership
from fairrec.groups.model import GroupModel, learn_groups
from fairrec.registry import criterion_class
from fairrec.spec import AuditSpec, RunSpec

_GROUPING = {"attribute", "bins", "merge", "population_shares"}


@dataclass(frozen=True)
class Target:
    """All that a correction gets to see of one requirement."""

    criterion: Criterion
    group_model: GroupModel


def prepare_targets(
    spec: AuditSpec, catalogue: Dataset, known_items: int, histories: Rows
) -> tuple[list[Target], list[Membership]]:
    """Each requirement's target and, for the audit alone, its groups before `simulate` hid any."""
    # The oracle learns from every attribute, so an audit that hid some would misjudge it.
    if isinstance(spec, RunSpec) and spec.method == "oracle":
        spec = spec.model_copy(update={"simulate": None})
    learned: dict[str, tuple[Membership, GroupModel]] = {}
    targets, stated_groups = [], []
    for single in map(spec.only, spec.asked):
        key = single.model_dump_json(include=_GROUPING)
        if key not in learned:
            stated = read_membership(catalogue, single)
            learned[key] = stated, learn_groups(histories, stated, single)
        stated, group_model = learned[key]
        context = Context(catalogue, known_items, histories, group_model.membership)
        criterion = criterion_class(single.criterion or "")(single, context)
        targets.append(Target(criterion, group_model))
        stated_groups.append(stated)
    return targets, stated_groups
