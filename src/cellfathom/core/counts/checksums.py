"""A checksum of each cell's values, by which the same counts are known again in any format."""

from __future__ import annotations

import numpy as np

from ..parallel import kernel
from ..seeds import scramble
from .blocks import Block, Matrix


def row_checksums(matrix: Matrix) -> np.ndarray:
    """64 bits for each row, from its non-zero values and their columns."""
    return np.concatenate(list(matrix.map(_of_block)))


def _of_block(block: Block) -> np.ndarray:
    return _checksums(block.indptr, block.indices, block.data.view(np.uint32))


@kernel
def _checksums(indptr: np.ndarray, indices: np.ndarray, bits: np.ndarray) -> np.ndarray:
    checksums = np.zeros(len(indptr) - 1, np.uint64)
    for row in range(len(checksums)):
        for entry in range(indptr[row], indptr[row + 1]):
            if bits[entry]:
                checksums[row] += scramble(indices[entry] * 2**32 + bits[entry])
    return checksums
