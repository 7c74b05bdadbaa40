"""RecTools' SASRec and LightFM, which need an older NumPy than fairrec's, in their own process.

    python -m venv peers && peers/bin/pip install "rectools[torch,lightfm]" pyarrow

Benchmarks take that folder's interpreter as `--peer-python`. This file imports nothing of fairrec.
"""

import pickle
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

K = 10


def run_peer(python: str, name: str, **arguments: Any) -> Any:
    """Call a function of this file under another interpreter. Only plain values can travel."""
    with TemporaryDirectory() as folder:
        file = Path(folder) / "call"
        file.write_bytes(pickle.dumps((name, arguments)))
        subprocess.run([python, "-I", __file__, file], check=True, cwd=folder)
        return pickle.loads(file.read_bytes())


def sasrec(log: dict[str, list], minutes: float) -> tuple[dict[str, list[str]], float, int]:
    """Every user's list, the seconds of training, and the epochs that fitted in them.

    The settings are the usual ones for Beauty: 2 blocks, 2 heads, 64 factors, 50 items a user and
    a softmax over all items. Training stops after `minutes`, or after 200 epochs.
    """
    import pandas as pd
    from pytorch_lightning import Trainer, seed_everything
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    def trainer() -> Trainer:
        quiet = {"enable_progress_bar": False, "enable_checkpointing": False, "logger": False}
        return Trainer(max_epochs=200, max_time={"minutes": minutes}, accelerator="cpu", **quiet)

    seed_everything(0)
    frame = pd.DataFrame(log).assign(weight=1.0)
    dataset = Dataset.construct(frame.assign(datetime=pd.to_datetime(frame["timestamp"], unit="s")))
    model = SASRecModel(
        n_blocks=2,
        n_heads=2,
        n_factors=64,
        dropout_rate=0.5,
        session_max_len=50,
        get_trainer_func=trainer,
    )
    started = time.perf_counter()
    model.fit(dataset)
    seconds = time.perf_counter() - started
    found = model.recommend(frame["user_id"].unique(), dataset, K, filter_viewed=True)
    lists = found.groupby("user_id")["item_id"].agg(list).to_dict()
    return lists, seconds, model.fit_trainer.current_epoch


def lightfm(
    log: dict[str, list], items: dict[str, list], candidates: dict[str, list[str]], epochs: int
) -> dict[str, dict[str, dict[str, list[str]]]]:
    """For each way to set LightFM up, and each set of `candidates`, every user's list.

    Its features are the words and categories that fairrec reads, with or without one for each item
    that has rows, and as they are or weighted by tf-idf. The loss is WARP, with 32 factors.
    """
    import re

    import numpy as np
    import pandas as pd
    from lightfm import LightFM
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfVectorizer

    pairs = pd.DataFrame(log).drop_duplicates(["user_id", "item_id"])
    (user, users), (item, known) = pd.factorize(pairs["user_id"]), pd.factorize(pairs["item_id"])
    matrix = sparse.coo_matrix((np.ones(len(user), np.float32), (user, item)))
    new = pd.Index(sorted(set().union(*candidates.values())))
    table = pd.DataFrame(items).set_index("item_id").reindex([*known, *new]).fillna("")
    terms = [
        re.findall(r"[^\W_]+", f"{row['title']} {row.get('description', '')}".lower())
        + [f"#{name}" for name in row["categories"].split("|") if name]
        for row in table.to_dict("records")
    ]
    own = sparse.eye(len(table), len(known))
    found = {}
    for name, weighted, with_ids in [
        ("features and ids", False, True),
        ("features", False, False),
        ("tf-idf features", True, False),
    ]:
        scaling = {} if weighted else {"binary": True, "use_idf": False, "norm": None}
        features = TfidfVectorizer(analyzer=list, min_df=2, **scaling).fit_transform(terms)
        features = sparse.hstack([features, own][: 1 + with_ids], "csr", np.float32)
        features = features[:, features[: len(known)].getnnz(axis=0) > 0]
        model = LightFM(32, loss="warp", random_state=0)
        model.fit(matrix, item_features=features[: len(known)], epochs=epochs, num_threads=2)
        biases, factors = model.get_item_representations(features[len(known) :])
        scores, found[name] = model.user_embeddings @ factors.T + biases, {}
        for test, ids in candidates.items():
            best = (-scores[:, new.get_indexer(ids)]).argsort(axis=1)[:, :K]
            found[name][test] = dict(zip(users, np.array(ids)[best].tolist(), strict=True))
    return found


if __name__ == "__main__":
    call = Path(sys.argv[1])
    function, given = pickle.loads(call.read_bytes())
    call.write_bytes(pickle.dumps({"sasrec": sasrec, "lightfm": lightfm}[function](**given)))
