"""Train, audit and correct recommenders, so that they are fair between groups of users.

The library needs no service. Read your data with `read_dataset`. Then either `train` a model, or
read your own model's output with `read_scores` and pass it to `audit_outside` or `correct_outside`.
To work with a running service instead, use `fairrec.client.Client`.
"""

# Imported on first use, so that the API and the command line never load torch.
from fairrec.errors import FairrecError
lazy from fairrec.data.job_board import JobBoard
lazy from fairrec.pipeline import Start, audit_outside, correct_outside, train
lazy from fairrec.reading.dataset import read_dataset
lazy from fairrec.reading.preview import preview_file
lazy from fairrec.reading.scores import read_scores
lazy from fairrec.recommender import Recommender
lazy from fairrec.refresh.gate import decide
lazy from fairrec.refresh.training import retrain
lazy from fairrec.spec import AuditSpec, Requirement, RunSpec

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
