"""Names for the array types that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Ints = NDArray[np.int32]
Mask = NDArray[np.bool_]

# Encoder outputs by modality, each [items, dimensions]. A row of zeros means "has none".
Features = dict[str, Floats]


def unit_rows(matrix: Array) -> Floats:
    """Scale each row to length one; rows of zeros stay zero."""
    lengths = np.linalg.norm(matrix, axis=-1, keepdims=True)
    return np.asarray(matrix / np.maximum(lengths, 1e-12), dtype=np.float32)
