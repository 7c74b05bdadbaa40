"""A model's one file: safetensors, so that loading it runs no code.

Arrays are tensors, and everything else is JSON in the tensor `manifest`. The parts of the model
and of its correction have the prefixes `model.` and `correction.`.
"""

from typing import Any

import numpy as np
from safetensors import SafetensorError

from fairrec import stored
from fairrec.corrections.interface import Correction
from fairrec.corrections.lists.correction import ListCorrection
from fairrec.corrections.scores.correction import ScoreCorrection
from fairrec.errors import FairrecError
from fairrec.models.top_k import Seen
from fairrec.recommender.labels import Catalogue, Users
from fairrec.recommender.usage import Usage
from fairrec.registry import model_class
from fairrec.replacing import write_whole
from fairrec.spec import OUTSIDE
from fairrec.types import Location
lazy from fairrec.recommender.recommender import Recommender

FORMAT_VERSION = 2
CORRECTIONS: dict[str, type[Correction]] = {"lists": ListCorrection, "scores": ScoreCorrection}
_LABELS, _DATES = ("ids", "titles", "categories"), ("available_from", "available_until")


def write(file: Location, recommender: Recommender) -> None:
    parts = {"model": recommender.model, "correction": recommender.correction}
    kinds = {kind: name for name, kind in CORRECTIONS.items()}
    values = {
        "format_version": FORMAT_VERSION,
        "model": recommender.kind,
        "correction": kinds.get(type(recommender.correction)),  # type: ignore[arg-type]
        "user_ids": recommender.users.ids,
        "refused": sorted(recommender.users.refused),
        "catalogue": {name: getattr(recommender.catalogue, name) for name in _LABELS},
        **{name: getattr(recommender.catalogue, name) for name in _DATES},
        "usage": recommender.usage,
        "seen_offsets": recommender.seen.offsets,
        "seen_items": recommender.seen.item,
        "popularity": recommender.popularity,
    }
    for prefix, part in parts.items():
        values |= {f"{prefix}.{name}": v for name, v in (part.parts() if part else {}).items()}
    write_whole(file, stored.encode(values))


def read(file: Location) -> dict[str, Any]:
    """The arguments of `Recommender`."""
    try:
        values = stored.decode(file.read_bytes())
        if (version := values["format_version"]) not in (1, FORMAT_VERSION):
            raise FairrecError(
                "unsupported_model_format",
                f"{file.name} has format {version}, and this fairrec reads formats up to "
                f"{FORMAT_VERSION}. Load it with the version that trained it.",
            )
        return _arguments(_from_format_1(values) if version == 1 else values)
    except SafetensorError, ValueError, KeyError, TypeError:
        # The cause is dropped, as it could quote users' ids into a log.
        raise FairrecError(
            "unreadable_model", f"{file.name} is not a fairrec model, or is cut short."
        ) from None


def _arguments(values: dict[str, Any]) -> dict[str, Any]:
    of_model, of_correction = stored.under("model.", values), stored.under("correction.", values)
    kind, correction = values["model"], values["correction"]
    return {
        "kind": kind,
        "model": None if kind == OUTSIDE else model_class(kind).from_parts(of_model),
        "correction": correction and CORRECTIONS[correction].from_parts(of_correction),
        "users": Users(values["user_ids"], frozenset(values["refused"])),
        "catalogue": Catalogue(**values["catalogue"] | {name: values.get(name) for name in _DATES}),
        "seen": Seen(values["seen_offsets"], values["seen_items"]),
        "popularity": values["popularity"],
        "usage": Usage(**values.get("usage", {})),
    }


def _from_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew one kind of model, and kept a correction of lists as a second item table."""
    own = "objective regularisation confidence user_factors item_factors user_bias item_bias"
    values |= {f"model.{name}": values[name] for name in own.split()}
    if (corrected := values.get("corrected_item_factors")) is None:
        return values | {"model": "factors", "correction": None}
    return values | {
        "model": "factors",
        "correction": "lists",
        "correction.consent": values["corrected_users"],
        "correction.assumes_consent": values["corrects_new_users"],
        "correction.k": 10,
        "correction.directions": np.eye(corrected.shape[1])[None],
        "correction.item_weights": corrected.astype(np.float64) - values["item_factors"],
    }
