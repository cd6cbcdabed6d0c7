"""Short names for the kinds of array in this package."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
# A column's label: a string or, in a pandas frame, an integer.
Name = str | int
