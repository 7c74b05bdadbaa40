"""A model that fairrec has trained, as the source of what is corrected and judged."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from fairrec.corrections.evidence import ScoreEvidence, corrected_scores
from fairrec.corrections.fitting import Evidence
from fairrec.corrections.interface import Correction
from fairrec.corrections.lists.correction import ListCorrection
from fairrec.data.split import Rows
from fairrec.models.accuracy import judge_lists
from fairrec.models.interface import TrainableModel
from fairrec.output import ListAccuracy, Lists, Output, Scores
from fairrec.recommender import Recommender
from fairrec.recommender.building import build_recommender
from fairrec.recommender.usage import Usage
from fairrec.results import DataSummary
from fairrec.sources.interface import Source
from fairrec.sources.model_lists import ListMaker, ModelLists
from fairrec.sources.study import Study
from fairrec.types import Mask

HELD_OUT_WEIGHT = 4
"""For how many training rows a validation row counts, as scores on unseen rows differ a little."""
MAX_STAND_IN = 2.0
"""For how many test rows one validation row may stand; beyond that its noise does more harm."""


class TrainedSource(Source):
    """The model that is tested. Without `refit` it is also the one that is served."""

    def __init__(self, study: Study, model: TrainableModel) -> None:
        self.study, self.model = study, model
        self.catalogue, self.known_items = study.dataset, study.dataset.n_items
        self.histories, self.rows, self.notes = study.split.learnable.both, study.rows, []
        self._tested = ListMaker(model, study.test, study.spec)
        self._shown = self._tested
        if not (study.spec.refit and study.spec.objective == "ranking"):
            like = (self._tested, study.split.test) if _only_test_rows_differ(study) else None
            self._shown = ListMaker(model, study.served, study.spec, like)

    @property
    def judged_users(self) -> Mask:
        return self._shown.setting.users

    def summary(self) -> DataSummary:
        return self.study.summary.model_copy()

    def evidence(self) -> Evidence:
        """With validation rows, on which to choose a strength."""
        study, learnable = self.study, self.study.split.learnable
        if study.spec.objective == "rating":
            weight = np.where(learnable.held_out, HELD_OUT_WEIGHT, 1.0)
            validation = self._scores(learnable.validation)
            return ScoreEvidence(self._scores(learnable.both), weight, validation)
        split, maker = study.spec.split, ListMaker(self.model, study.validation, study.spec)
        stand_in = min(split.test / split.validation, MAX_STAND_IN)
        return ModelLists(maker, learnable.validation, -stand_in if study.corrects_once else 1)

    def final_evidence(self) -> Evidence:
        """For a strength that has been chosen."""
        if self.study.spec.objective == "rating":
            return self.evidence()
        if self._shown is self._tested or self.study.served.available is None:
            return ModelLists(self._tested)
        setting = replace(self.study.test, available=self.study.served.available)
        return ModelLists(ListMaker(self.model, setting, self.study.spec))

    def output(self, correction: Correction | None, users: Mask | None = None) -> Output:
        scores = None
        if self.study.spec.objective == "rating":
            scores = corrected_scores(self._test_scores, correction)
        if not isinstance(correction, ListCorrection):  # Nobody's list changes.
            return Output(scores, *self._base_lists)
        if users is None:
            return Output(scores, self.shown_lists(correction), self.accuracy(correction))
        return Output(lists=self._shown.of_users(correction, users))

    def tested_lists(self, correction: Correction | None) -> Lists:
        """The lists whose accuracy is measured, which may hold their users' test items."""
        return self._tested.lists(correction)

    def shown_lists(self, correction: Correction | None) -> Lists:
        """The lists whose fairness is judged."""
        return self._shown.lists(correction)

    def accuracy(self, correction: Correction | None) -> ListAccuracy:
        lists = self.tested_lists(correction)
        quality = judge_lists(lists.items, self.study.split.test, lists.user)
        return ListAccuracy.of(lists, quality.judged, quality.ndcg, quality.recall)

    def recommender(self, correction: Correction | None, seen: Rows | None = None) -> Recommender:
        study, spec = self.study, self.study.spec
        usage = Usage(spec.event_weights or {}, spec.positive_above, bool(spec.repeats))
        seen = study.seen if seen is None else seen
        parts = self.model, correction, seen, study.dataset, study.given
        return build_recommender(spec.model.kind, *parts, usage)

    def predictions(self, correction: Correction | None) -> pa.Table:
        rows, model = self.study.split.test, self.model
        served = correction.applied_to(model) if correction else model
        return pa.table(
            {
                "user_id": self.catalogue.user_ids.take(rows.user),
                "item_id": self.catalogue.item_ids.take(rows.item),
                "label": rows.positive.astype("int8"),
                "score": served.score(rows.user, rows.item),
            }
        )

    def _scores(self, rows: Rows) -> Scores:
        return Scores(rows, self.model.score(rows.user, rows.item))

    @cached_property
    def _test_scores(self) -> Scores:
        return self._scores(self.study.split.test)

    @cached_property
    def _base_lists(self) -> tuple[Lists, ListAccuracy]:
        return self.shown_lists(None), self.accuracy(None)


class RefittedSource(TrainedSource):
    """The model that is served, trained on all rows. Its lists leave out the test items, so the
    accuracy of lists is `held_out`, that of the model that was tested."""

    def __init__(self, study: Study, model: TrainableModel, held_out: ListAccuracy) -> None:
        super().__init__(study, model)
        self._shown = self._tested = ListMaker(model, study.served, study.spec)
        self.held_out = held_out

    def evidence(self) -> Evidence:
        validation = self._scores(self.study.split.learnable.validation)
        return ScoreEvidence(self._scores(self.rows), np.ones(len(self.rows)), validation)

    def accuracy(self, correction: Correction | None) -> ListAccuracy:
        return self.held_out


def _only_test_rows_differ(study: Study) -> bool:
    """Between the lists that are tested and those that are served."""
    if study.served.available is not None or study.test.available is not None:
        return False
    return study.served.seen is study.rows and study.summary.test_from is None
