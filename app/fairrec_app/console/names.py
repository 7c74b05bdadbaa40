"""What pages call a job, so that nobody has to recognise an id."""

from datetime import datetime

from pydantic import BaseModel

from fairrec.report import wording
from fairrec.spec import AuditSpec, RunSpec
from fairrec_app.console.api import Json


def name_of(job: Json | BaseModel) -> str:
    """The name that it was given, or else what it does and when it was started."""
    found = dict(job)
    kind = found["id"].partition("_")[0]
    name = (found.get("name") or "").strip()
    if not name:
        started = datetime.fromisoformat(str(found["created_at"]))
        name = f"{_purpose(kind, found)}, {started.day} {started:%b %H:%M:%S}"
    version = found["version"] if kind == "dataset" else 1
    return f"{name}, version {version}" if version > 1 else name


def _purpose(kind: str, job: Json) -> str:
    if kind == "audit":
        return f"Audit by {wording.attribute_name(AuditSpec.model_validate(job['spec']))}"
    if kind != "run":
        return kind.capitalize()
    spec = RunSpec.model_validate(job["spec"])
    output = {"ranking": "Lists", "rating": "Scores", None: "Model"}[spec.objective]
    if spec.method == "mf":
        return f"Uncorrected {output.lower()}"
    return f"{output} corrected for {wording.attribute_name(spec)}"
