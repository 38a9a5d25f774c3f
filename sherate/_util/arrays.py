"""Names for the array types in signatures."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Index: TypeAlias = tuple[Any, ...]
Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator | None
