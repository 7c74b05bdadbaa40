"""Train, audit and correct recommenders, so that they are fair between groups of users.

The library needs no service. Read your data with `read_dataset`. Then either `train` a model, or
read your own model's output with `read_scores` and pass it to `audit_outside` or `correct_outside`.
To work with a running service instead, use `fairrec.client.Client`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairrec.data.job_board import JobBoard
    from fairrec.errors import FairrecError
    from fairrec.pipeline import Start, audit_outside, correct_outside, train
    from fairrec.reading.dataset import read_dataset
    from fairrec.reading.preview import preview_file
    from fairrec.reading.scores import read_scores
    from fairrec.recommender import Recommender
    from fairrec.refresh.gate import decide
    from fairrec.refresh.training import retrain
    from fairrec.spec import AuditSpec, Requirement, RunSpec

__all__ = [
    "AuditSpec",
    "FairrecError",
    "JobBoard",
    "Recommender",
    "Requirement",
    "RunSpec",
    "Start",
    "audit_outside",
    "correct_outside",
    "decide",
    "preview_file",
    "read_dataset",
    "read_scores",
    "retrain",
    "train",
]

# Imported on first use, so that the API and the command line never load torch.
_MODULES = {
    "AuditSpec": "spec",
    "FairrecError": "errors",
    "JobBoard": "data.job_board",
    "Recommender": "recommender",
    "Requirement": "spec",
    "RunSpec": "spec",
    "Start": "pipeline",
    "audit_outside": "pipeline",
    "correct_outside": "pipeline",
    "decide": "refresh.gate",
    "preview_file": "reading.preview",
    "read_dataset": "reading.dataset",
    "read_scores": "reading.scores",
    "retrain": "refresh.training",
    "train": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'fairrec' has no attribute {name!r}")
    return getattr(import_module(f"fairrec.{_MODULES[name]}"), name)
