"""What models and corrections share: they are dataclasses of arrays and plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import safetensors.numpy
from pydantic_core import from_json, to_json

from fairrec.types import Ints


@dataclass(frozen=True, eq=False)
class Stored:
    """Every field is a NumPy array, a value that JSON can hold, or another `Stored`."""

    per_user: ClassVar[tuple[str, ...]]
    """The fields with one row for each user. Erasure takes a user's row out of each."""

    def of_users(self, users: Ints) -> Self:
        """A copy that holds only these users, numbered in the order given."""
        kept = {
            name: part.of_users(users) if isinstance(part, Stored) else part[users]
            for name in self.per_user
            if (part := getattr(self, name)) is not None
        }
        return replace(self, **kept)

    def parts(self) -> dict[str, Any]:
        """Each field by name. The parts of a nested `Stored` are named `field.part`."""
        parts: dict[str, Any] = {}
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), Stored):
                parts |= {f"{field.name}.{name}": part for name, part in value.parts().items()}
            else:
                parts[field.name] = value
        return parts

    @classmethod
    def from_parts(cls, parts: Mapping[str, Any]) -> Self:
        """The inverse of `parts`."""
        nested = {
            field.name: field.type.from_parts(under(f"{field.name}.", parts))
            for field in fields(cls)
            if isinstance(field.type, type) and issubclass(field.type, Stored)
        }
        return cls(**{name: part for name, part in parts.items() if "." not in name}, **nested)

    @property
    def nbytes(self) -> int:
        return sum(getattr(part, "nbytes", 0) for part in self.parts().values())


def under(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values whose names start with `prefix`, by the rest of their names."""
    return {n.removeprefix(prefix): v for n, v in values.items() if n.startswith(prefix)}


def encode(values: Mapping[str, Any]) -> bytes:
    """As safetensors. What is not an array goes into the tensor `manifest`, as UTF-8 JSON."""
    arrays = {n: np.ascontiguousarray(v) for n, v in values.items() if isinstance(v, np.ndarray)}
    manifest = to_json({name: value for name, value in values.items() if name not in arrays})
    return safetensors.numpy.save(arrays | {"manifest": np.frombuffer(manifest, np.uint8)})


def decode(content: bytes) -> dict[str, Any]:
    arrays = safetensors.numpy.load(content)
    return {**from_json(arrays.pop("manifest").tobytes()), **arrays}
