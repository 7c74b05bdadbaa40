"""The forms for the settings of a run, an audit or an experiment. The API judges the values."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response

from fairrec.data.profile import Profile
from fairrec.errors import FairrecError
from fairrec.registry import CRITERIA, criterion_class
from fairrec.resolve import resolve
from fairrec.spec import MAX_GROUPS, OUTSIDE, AuditSpec, Requirement, RunSpec
from fairrec_app.console.api import Api, Json
from fairrec_app.console.columns import read_file_options, write_file_options
from fairrec_app.console.fields import BadField, Values, flat, nested, read_all, write_all
from fairrec_app.console.pages import go_to, path_of, render
from fairrec_app.console.posted import Posted
from fairrec_app.console.requirement_rows import read_requirements, write_requirements
from fairrec_app.problems import Problem

_JUDGING = ("assume_consent", "weighting", "positive_above", "k")
_CORRECTING = (*_JUDGING, "method", "accuracy_budget", "seed")
_TRAINING = (
    *_CORRECTING,
    "objective",
    "split.by",
    "split.at",
    "window_days",
    "repeats",
    "event_weights",
    "refit",
    "min_user_interactions",
    "min_item_interactions",
    "model.kind",
    "model.factors",
    "simulate.known_ratio",
    "simulate.refuse_ratio",
)


@dataclass(frozen=True)
class SettingsForm:
    template: str
    spec: type[AuditSpec]
    names: tuple[str, ...]
    """Its fields, besides the requirements and the name."""

    def read(self, values: Values, dataset_id: str | None) -> Json:
        """The request. `kept` holds an earlier job's settings that the form has no field for."""
        try:
            kept = dict(json.loads(values.get("kept", "{}")))
        except ValueError, TypeError:
            raise BadField("kept", "cannot be read. Open the form again.") from None
        settings = nested(kept | flat(read_all(values, *filter(self._has, values))))
        settings |= read_requirements(values) | read_all(values, "name")
        criterion = settings.get("requirements", [settings])[0].get("criterion")
        if criterion in CRITERIA and "objective" in self.names:
            about_lists = criterion_class(criterion).about == "lists"
            settings.setdefault("objective", "ranking" if about_lists else "rating")
        return settings | {"dataset_id": dataset_id}

    async def start_with_scores(
        self, api: Api, path: str, form: Posted, dataset_id: str | None
    ) -> Response:
        fields = {
            "spec": json.dumps(self.read(form.values, dataset_id)),
            "options": json.dumps(read_file_options(form.values, "scores")),
        }
        if "scores" not in form.files:
            raise BadField("scores", "choose a file.")
        job = await api.call("POST", path, data=fields, files=form.files)
        return go_to(path_of(job["id"]))

    async def show(
        self, request: Request, api: Api, dataset_id: str | None, again: str | None
    ) -> Response:
        """The form with likely values, or with those of the job that is to be done `again`."""
        request.scope["caller"].require("train")
        earlier = await api.get(path_of(again)) if again else None
        dataset = await dataset_for_form(api, dataset_id or (earlier or {}).get("dataset_id"))
        values, kept = self._likely(dataset["profile"]), dict[str, Any]()
        if earlier:
            values, kept = self._repeat(earlier, Profile.model_validate(dataset["profile"]))
        latest = await api.get(
            "/datasets", first_id=dataset["first_id"], state="succeeded", limit=1
        )
        return await render(
            request,
            self.template,
            values,
            dataset=dataset,
            latest=latest["items"][0],
            earlier=earlier,
            kept=kept,
        )

    def _has(self, name: str) -> bool:
        return name in self.names or name.partition(".")[0] in self.names

    def _likely(self, profile: Json) -> Values:
        attribute = likely_attribute(profile)
        values = {"attribute": attribute, "method": "posterior" if attribute else "mf"}
        # What suits an audit is known only once its file has been read.
        return values | ({"criterion": "exposure"} if attribute and self.spec is RunSpec else {})

    def _repeat(self, job: Json, profile: Profile) -> tuple[Values, Json]:
        """The form's values for a job's settings, and the settings that it has no field for."""
        spec = self.spec.model_validate(job["spec"])
        settings = _stated(spec)
        if isinstance(spec, RunSpec):
            for name in _following_the_data(spec, profile):
                settings.pop(name, None)
        shown = {name: value for name, value in settings.items() if self._has(name)}
        kept = {name: value for name, value in settings.items() if name not in shown}
        values = write_all(shown | {"name": job["name"]}) | write_requirements(spec.asked)
        values |= write_file_options(job.get("options") or {}, "scores")
        return values | ({"kept": json.dumps(kept)} if kept else {}), kept


def _stated(spec: AuditSpec) -> dict[str, Any]:
    """The settings that are not defaults and do not follow from others, less the requirements."""
    others = {*Requirement.model_fields, "requirements"}
    settings = flat(spec.model_dump(mode="json", exclude_defaults=True, exclude=others))
    if settings.get("split.seed") == spec.seed:
        del settings["split.seed"]
    if spec.asked:
        settings.pop("objective", None)
    return settings


def _following_the_data(spec: RunSpec, profile: Profile) -> Iterator[str]:
    """The settings that would come out the same if they were left empty.

    Empty, they also follow a change from lists to scores, which needs another model and split.
    """
    if spec.model.kind == OUTSIDE:
        yield from ("model.kind", "refit")
        return
    whole = spec.model_dump()
    weights = [f"event_weights.{kind}" for kind in spec.event_weights or ()]
    for names in (["model.kind"], ["refit"], ["split.by", "split.at"], weights):
        emptied = {name: value for name, value in flat(whole).items() if name not in names}
        with suppress(FairrecError):
            if resolve(RunSpec.model_validate(nested(emptied)), profile).model_dump() == whole:
                yield from names


def likely_attribute(profile: Json) -> str:
    """Of the attributes that need no bins, the one with the fewest groups."""
    usable = {
        name: found["distinct"]
        for name, found in profile["attributes"].items()
        if 2 <= found["distinct"] == len(found["groups"]) <= MAX_GROUPS
    }
    return min(usable, key=usable.__getitem__, default="")


async def dataset_for_form(api: Api, dataset_id: str | None) -> Json:
    """The dataset that was asked for, or else the newest that is ready."""
    if dataset_id:
        dataset = await api.get(f"/datasets/{dataset_id}")
        if not dataset["profile"]:
            raise Problem(409, "dataset_not_ready", f"{dataset_id} has not been read.")
        return dataset
    if not (ready := (await api.get("/datasets", state="succeeded", limit=1))["items"]):
        raise Problem(409, "dataset_not_ready", "This needs a dataset. Add one first.")
    newest: Json = ready[0]
    return newest


AUDIT = SettingsForm("new_audit.html", AuditSpec, _JUDGING)
OUTSIDE_RUN = SettingsForm("new_outside_run.html", RunSpec, _CORRECTING)
RUN = SettingsForm("new_run.html", RunSpec, _TRAINING)
