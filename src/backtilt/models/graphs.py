"""Where a chain's jumps lead. `jumps` is a sparse matrix with no stored zero."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


def rows_of(matrix: sparse.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))


def reached(jumps: Any, sources: np.ndarray, steps: float = np.inf) -> np.ndarray:
    """The states that can be reached from those marked, in order."""
    if sources.all():
        return np.arange(len(sources))
    distances = csgraph.dijkstra(jumps, indices=np.flatnonzero(sources), unweighted=True, limit=steps, min_only=True)
    return np.flatnonzero(np.isfinite(distances))


def stopped(jumps: sparse.csr_array, stops: np.ndarray) -> sparse.csr_array:
    """Without the jumps from the states that are marked."""
    kept = jumps.copy()
    kept.data[stops[rows_of(kept)]] = 0
    kept.eliminate_zeros()
    return kept


def classes(jumps: sparse.csr_array) -> np.ndarray:
    """A label for each state, shared by those that can reach one another."""
    return csgraph.connected_components(jumps, connection="strong")[1]


def closed(jumps: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Whether each state's class is never left."""
    kept = np.ones(labels.max() + 1, bool)
    if len(kept) > 1:
        sources = labels[rows_of(jumps)]
        kept[sources[sources != labels[jumps.indices]]] = False
    return kept[labels]
