"""One refresh of a model that fairrec trained."""

from fairrec.data.dataset import Dataset
from fairrec.data.kinds import usual_weight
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
    if spec.model.kind is None:  # Release 0.1.0 stored none, and the default has changed since.
        model = spec.model.model_copy(update={"kind": live.model.kind})
        spec = spec.model_copy(update={"model": model})
    stated = spec.event_weights or {}
    kinds = dataset.log.kinds if dataset.log and spec.objective == "ranking" else []
    # A first run asks what such a kind counts. Here one stray event would stop every refresh.
    if unknown := [kind for kind in kinds if kind not in stated and usual_weight(kind) is None]:
        spec = spec.model_copy(update={"event_weights": stated | dict.fromkeys(unknown, 0.0)})
    run = train(dataset, spec, start=live, on_progress=on_progress)
    if unknown:
        run.result.notes.append(
            f"Events of the new kind {' or '.join(map(repr, unknown))} count for nothing, as they "
            "did when they were served. To learn from them, make a run with `event_weights`."
        )
    assert run.tested
    run.result.against_live = compare_with_live(run.tested, live)
    return run
