"""One refresh of a model that fairrec trained."""

from fairrec.data.dataset import Dataset
from fairrec.pipeline import Run, Start, train
from fairrec.progress import OnProgress, silent
from fairrec.refresh.comparison import compare_with_live
from fairrec.spec import RunSpec


def retrain(
    dataset: Dataset, spec: RunSpec, live: Start, *, on_progress: OnProgress = silent
) -> Run:
    """Train again on newer data, starting from a live run, and compare the two models' accuracy.

    Args:
        dataset: All the data, the live run's and what has come since.
        spec: The live run's `spec`. You may change its `window_days`.
        live: The live run's model and result, as in `Start(run.model, run.result)`.
        on_progress: Called as the work advances.

    Returns:
        The new run, with the comparison in `result.against_live`. Pass both results to `decide`
        to learn whether it should replace the live one.
    """
    run = train(dataset, spec, start=live, on_progress=on_progress)
    assert run.tested
    run.result.against_live = compare_with_live(run.tested, live)
    return run
