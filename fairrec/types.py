"""Type names shared by the library. A user or item *id* is text; its *number* is an index."""

from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from upath import UPath

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Location: TypeAlias = Path | UPath
"""A file or folder, local or on any fsspec store."""
