"""Type names shared by the library. A user or item *id* is text; its *number* is an index."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from upath import UPath

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.signedinteger[Any]]
type Mask = NDArray[np.bool_]
type Location = Path | UPath
"""A file or folder, local or on any fsspec store."""
