"""Read uploaded files into a dataset."""

from app.store.datasets import DatasetJob
from fairrec.data.options import DatasetOptions
from fairrec.data.reading import read_dataset
from fairrec.data.storage import save_dataset
from worker.attempt import Attempt


def handle(job: DatasetJob, attempt: Attempt) -> None:
    options = DatasetOptions.model_validate(job.options or {})
    dataset, profile = read_dataset(**job.uploads(), options=options)
    save_dataset(dataset, attempt.folder)
    with attempt.commit():
        job.profile = profile.model_dump(mode="json")
