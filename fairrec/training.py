"""The steps of `train` that follow the search for the base model.

A run makes lists at three points. On validation rows it chooses the strength of the correction.
At that strength it corrects the model that is tested, and then the one that is served.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from fairrec.audit.judged_lists import JudgedLists
from fairrec.audit.verdict import withhold_pass, worst
from fairrec.corrections.fitting import correction_path
from fairrec.corrections.interface import Correction
from fairrec.corrections.paper.fine_tuning import FineTuning
from fairrec.corrections.selection import Fitted
from fairrec.data.split import DAY, Rows
from fairrec.errors import FairrecError
from fairrec.job import Job, run_result
from fairrec.models.top_k import NO_ITEM
from fairrec.output import Lists
from fairrec.progress import OnStep, Stages
from fairrec.results import RunResult
from fairrec.run import Run, Tested
from fairrec.sources import sampling
from fairrec.sources.base_models import BaseModels, Start
from fairrec.sources.model_lists import popular_accuracy
from fairrec.sources.study import Setting, milliseconds
from fairrec.sources.trained import RefittedSource, TrainedSource

DAYS_AHEAD, MUCH_TURNOVER = 7, 0.1


class Training:
    def __init__(self, models: BaseModels, stages: Stages) -> None:
        self.models, self.stages = models, stages
        self.study, self.spec = models.study, models.study.spec
        self.job = self._job_on(self.study.split.learnable.both)
        users = sampling.USERS_AFTER_START if models.start else sampling.USERS
        self.study = sampling.on_sample(self.study, self.job.targets, users)

    @cached_property
    def tested(self) -> TrainedSource:
        return TrainedSource(self.study, self.models.tested)

    def search(self, on_step: OnStep) -> Fitted:
        """Choose the correction on validation rows."""
        if self.spec.fine_tunes:
            return self._fine_tune(self.tested, self.study.split.learnable.train, on_step)
        source = TrainedSource(self.study, self.models.validated)
        fitted = self.job.correct(source, self.spec, on_step)
        return self._for_tested(fitted)

    def take_over(self, start: Start, on_step: OnStep) -> Fitted:
        """The correction at the strength that an earlier run chose."""
        if self.spec.fine_tunes:  # The gap swings from step to step, so the step is chosen anew.
            return self.search(on_step)
        strength = start.result.chosen.get("strength", 0.0)
        fitted = Fitted(None, given_strength=strength)
        if self.spec.method == "mf":
            return fitted
        correction = self._correction(self.job, self.tested, strength, None)
        return replace(fitted, correction=correction, insist=self._search_fully)

    def stronger(self, fitted: Fitted, result: RunResult) -> Fitted | None:
        """What to try next if the correction that suited earlier rows is too weak for the latest.

        No label of a test row has a part in this: the search still goes by validation rows.
        """
        audit, start = result.decisive, self.models.start
        if audit.verdict == "pass" or self.study.doubt or not (result.served or start):
            return None
        if fitted.insist:
            earlier = start.result.decisive.verdict if start and not fitted.frontier else None
            is_as_before = earlier and worst([earlier, audit.verdict or earlier]) == earlier
            return None if is_as_before else fitted.insist()
        is_uneven = any(each.verdict != "pass" and each.gap.low for each in audit.requirements)
        if self.spec.objective == "ranking" and result.served and is_uneven and fitted.strongest:
            return (strongest := fitted.strongest()) and self._for_tested(strongest)
        return None

    def finish(self, fitted: Fitted) -> Run:
        """Audit the tested model and, with `refit`, train, correct and audit the served one."""
        study, spec, job, correction = self.study, self.spec, self.job, fitted.correction
        with self.stages("audit"):
            source = tested = TrainedSource(study, fitted.model) if fitted.model else self.tested
            baseline, test, notes = job.audit(self.tested, tested, correction)
            lists = {"baseline": self.tested.tested_lists(None)}
            lists["test"], served = tested.tested_lists(correction), None
        if spec.refit:
            with self.stages("refit"):
                base = RefittedSource(study, self.models.refitted, tested.accuracy(correction))
                job, source, correction = self._correct_again(base, fitted)
                _, served, notes = job.audit(base, source, correction, both=False)
        lists["served"] = source.shown_lists(correction)

        audit = job.result(source, test, notes, self.stages)
        if study.doubt and spec.objective == "ranking":
            audit.notes.insert(0, study.doubt)
            withhold_pass(served or test, study.doubt)
        elif not self.models.start and (served or test).verdict == "pass":
            audit.notes += self._looking_ahead(job, source, correction, lists["served"])
        result = run_result(
            *(audit, baseline, fitted, spec),
            served=served,
            popularity=popular_accuracy(study),
            chosen=self.models.chosen,
            device=self.models.task.device,
        )
        return Run(
            *(spec, result, source.recommender(correction), tested.predictions(fitted.correction)),
            judged=JudgedLists(lists, study.dataset.user_ids, study.dataset.item_ids),
            tested=Tested(tested, fitted.correction),
        )

    def _looking_ahead(
        self, job: Job, source: TrainedSource, correction: Correction | None, lists: Lists
    ) -> list[str]:
        """A warning where the dates that items already have will soon undo a pass."""
        study, data = self.study, self.study.summary
        if self.spec.objective == "rating" or not data.available_at:
            return []
        now = np.asarray(study.served.available)
        later = study.dataset.available_at(milliseconds(data.available_at) + DAYS_AHEAD * DAY)
        expiring = np.mean(~later[lists.items[lists.items != NO_ITEM]])
        if expiring + np.count_nonzero(later & ~now) / now.sum() < MUCH_TURNOVER:
            return []
        warning = f"In {DAYS_AHEAD} days, going by the items' dates,"
        advice = "The verdict is about today's items, so refresh the model and monitor its lists."
        if later.sum() < self.spec.k:
            return [f"{warning} too few items will be left to fill a list. {advice}"]
        setting = Setting(study.validation.users, study.served.seen, later)
        ahead = RefittedSource(
            replace(study, served=setting), source.model, source.accuracy(correction)
        )
        with suppress(FairrecError):  # The items that are left may be too few to tell.
            if job.audit(ahead, ahead, correction, both=False)[1].verdict == "fail":
                return [f"{warning} the lists will fail a requirement. {advice}"]
        return []

    def _job_on(self, histories: Rows) -> Job:
        return Job(self.spec, self.study.dataset, self.study.dataset.n_items, histories)

    def _search_fully(self) -> Fitted:
        fitted = self.search(_unreported)
        return fitted.insist() if fitted.insist else fitted

    def _for_tested(self, fitted: Fitted) -> Fitted:
        """The chosen strength, fitted to the lists of the tested model."""
        if insist := fitted.insist:
            return replace(fitted, insist=lambda: self._for_tested(insist()))
        if self.study.corrects_once:
            return fitted
        correction = self._correction(self.job, self.tested, fitted.strength, fitted.correction)
        return replace(fitted, correction=correction)

    def _correct_again(
        self, base: RefittedSource, first: Fitted
    ) -> tuple[Job, TrainedSource, Correction | None]:
        """Repeat the chosen correction on a base model that was trained on all rows."""
        job, earlier = self.job, first.correction
        if self.study.summary.test_from:  # Some users have all their rows after the cut.
            job, earlier = self._job_on(self.study.rows), None
        if first.strength and self.spec.fine_tunes:
            model = self._fine_tune(base, self.study.rows, _unreported).model or base.model
            return job, RefittedSource(self.study, model, base.held_out), None
        return job, base, self._correction(job, base, first.strength, earlier)

    def _correction(
        self, job: Job, source: TrainedSource, strength: float, earlier: Correction | None
    ) -> Correction | None:
        if not strength:
            return None
        return correction_path(source.final_evidence(), job.targets, earlier).walk_to(strength)

    def _fine_tune(self, source: TrainedSource, rows: Rows, on_step: OnStep) -> Fitted:
        validation, device = self.study.split.learnable.validation, self.models.task.device
        settings = self.job.targets[0], self.spec, device, on_step
        return FineTuning(source.model, rows, validation, *settings).run()


def _unreported(*_: object) -> None:
    """For steps that are not part of the run's curve."""
