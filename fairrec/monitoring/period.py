"""One period's record, matched to the dataset and put into the form that is judged."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from fairrec.criteria.interface import Statistics
from fairrec.data.dataset import REFUSED, UNDISCLOSED, UNSTATED, Dataset
from fairrec.groups.membership import Membership
from fairrec.monitoring import counterfactual, records
from fairrec.monitoring.sample import Sample
from fairrec.output import Output, Traffic
from fairrec.recommender import Recommender
from fairrec.registry import criterion_class
from fairrec.results import DataSummary
from fairrec.sources.outside_file import fingerprint, with_idle_users, with_items_of
from fairrec.spec import AuditSpec, Requirement
from fairrec.types import Ints


class Period:
    """`recorded` has the `lists` and the `scores`. `samples` has the part that can be judged."""

    def __init__(
        self,
        dataset: Dataset,
        spec: AuditSpec,
        recorded: dict[str, Sample],
        model: Recommender | None,
    ) -> None:
        self.spec, self.recorded, self.model, self._given = spec, recorded, model, dataset
        self.records = pa.concat_tables(sample.table for sample in recorded.values())
        dataset = with_idle_users(dataset, self.records, spec.assume_consent)
        dataset = _without_assumed_consent(dataset, spec)
        required = {subject_of(each) for each in spec.asked if not _needs_labels(each)}
        known = {about: recorded[about].of_users(dataset.user_ids) for about in sorted(required)}
        self.samples = {about: sample for about, sample in known.items() if len(sample)}
        shown = [chunk for sample in self.samples.values() for chunk in sample.item_ids.chunks]
        self._item_ids = pa.chunked_array(shown, pa.string())
        self.dataset, self.known_items = with_items_of(
            pa.table({"item_id": self._item_ids}), dataset
        )
        self.users = np.zeros(dataset.n_users, bool)
        """Those who were served."""
        for sample in self.samples.values():
            self.users[sample.users_in(dataset)] = True

    def why_unmeasurable(self, requirement: Requirement) -> str | None:
        """Why this requirement cannot be measured, if that is plain beforehand."""
        about = subject_of(requirement)
        gone = [name for name in requirement.columns if name not in self.dataset.attributes]
        if requirement.column and requirement.column not in self.dataset.item_values:
            gone.append(requirement.column)
        if gone:
            return f"The dataset no longer has the column {gone[0]!r}."
        if _needs_labels(requirement):
            return "It needs to know which items each user liked, and the record does not say."
        if not self.recorded[about].served:
            return f"It is about {about}, and none were served in this period."
        if about not in self.samples:
            return f"None of the recorded {about} were for a user whom the dataset has."
        if not len(self.samples[about].item_ids):
            return "Every list was empty, since no item was left to list."
        return None

    def served(self, false_alarm_rate: float) -> Output:
        """Lists and scores are sampled apart, and the sparser sample's allowance serves both."""
        traffic = Traffic(false_alarm_rate)
        if (share := min(sample.share for sample in self.samples.values())) < 1:
            halves = {about: sample.half for about, sample in self.samples.items()}
            traffic = replace(traffic, share=share, half=self._output(halves))
        unknown = max(1 - len(s) / len(self.recorded[about]) for about, s in self.samples.items())
        return replace(self._output(self.samples), left_out=unknown, traffic=traffic)

    def uncorrected(self, served: Output) -> Output:
        """With the base model's scores, which are the better evidence of who is in which group."""
        if not (self.model and served.scores):
            return served
        scores = counterfactual.uncorrected(served.scores, self.model, self.dataset)
        return replace(served, scores=scores)

    def if_refused(self, memberships: list[Membership]) -> Output | None:
        """As `Output.if_refused`. None if nobody who refused was served, or nobody is corrected."""
        model = self.model
        if not (model and model.correction and model.correction.consent.any()):
            return None
        if not any((membership.not_inferred & self.users).any() for membership in memberships):
            return None
        disclosed = np.any([membership.disclosed for membership in memberships], axis=0)
        user_ids = self.dataset.user_ids.filter(disclosed)
        samples = {
            about: counterfactual.if_refused(sample, model, user_ids, self.spec.k)
            for about, sample in self.samples.items()
        }
        return self._output(samples) if all(len(s.item_ids) for s in samples.values()) else None

    def unfilled(self) -> Statistics:
        """The share of the places that each user's lists were asked for and that stayed empty."""
        sample, n_users = self.samples["lists"], self.dataset.n_users
        user, places = sample.users_in(self.dataset), _places(sample).clip(1, self.spec.k)
        empty = (1 - records.lengths_of(sample.table["items"]) / places).clip(0)
        counts = np.bincount(user, minlength=n_users).astype(np.float64)
        return Statistics((np.bincount(user, empty, n_users) / counts.clip(1))[:, None], counts)

    def summary(self) -> DataSummary:
        lists = self.samples.get("lists")
        return DataSummary(
            users=np.count_nonzero(self.users),
            items=len(self._item_ids.unique()),
            interactions=len(self._item_ids),
            fingerprint=fingerprint(self.records.select(["user_id", "items"])),
            dataset_fingerprint=self._given.fingerprint,
            lists=None if lists is None else len(lists),
            list_length=None if lists is None else self.spec.k,
            live=True,
        )

    def notes(self) -> list[str]:
        """On what was served and not judged."""
        notes = []
        for about, sample in self.recorded.items():
            if sample.served and about not in map(subject_of, self.spec.asked):
                notes.append(f"{sample.served:,} {about} were served that no requirement is about.")
            if about not in self.samples:
                continue
            if sample.share < 1:
                notes.append(
                    f"A random {100 * sample.share:.2g}% of the {sample.served:,} {about} were "
                    "judged, and the intervals allow for that."
                )
            if unknown := len(sample) - len(self.samples[about]):
                notes.append(
                    f"{unknown:,} of {len(sample):,} {about} were for users whom the dataset does "
                    "not have. They were left out, and the verdict does not cover them."
                )
        lists, k = self.samples.get("lists"), self.spec.k
        if lists and (longer := np.count_nonzero(_places(lists) > k)):
            notes.append(
                f"{longer:,} of {len(lists):,} lists were longer than the run's `k`. Only their "
                f"first {k} places were judged. To cover more, train with a larger `k`."
            )
        return notes

    def _output(self, samples: dict[str, Sample]) -> Output:
        scores, lists = samples.get("scores"), samples.get("lists")
        return Output(
            None if scores is None else scores.as_scores(self.dataset),
            None if lists is None else lists.as_lists(self.dataset, self.spec.k),
        )


def subject_of(requirement: Requirement) -> str:
    """`lists` or `scores`."""
    return criterion_class(requirement.criterion or "").about


def _places(sample: Sample) -> Ints:
    places: Ints = sample.table["places"].to_numpy()
    return places


def _needs_labels(requirement: Requirement) -> bool:
    return criterion_class(requirement.criterion or "").needs_labels


def _without_assumed_consent(dataset: Dataset, spec: AuditSpec) -> Dataset:
    """A run need not say what silence means if it concerns nobody. Now it may, and it means no."""
    if spec.assume_consent is not None:
        return dataset
    names = {name for each in spec.asked for name in each.columns} & dataset.attributes.keys()
    undisclosed = np.any([dataset.attributes[name].codes == UNDISCLOSED for name in names], axis=0)
    silent = (dataset.consent == UNSTATED) & undisclosed
    return replace(dataset, consent=np.where(silent, REFUSED, dataset.consent))
