"""Many sorted values as few atoms.

Neighbours are merged into groups, of one at each end and larger toward the middle, and each group becomes the two
points that have its first three moments. The mean of a smooth function then changes in about its tenth digit.
"""

import numpy as np

from backtilt.risk.atoms import Atoms

#: Fewer values than this are left as they are.
FEW = 30_000
_GROUPS, _GROWTH = 1024, 1 / 96
_CHUNK = 1 << 16


def merge(values: np.ndarray, weights: np.ndarray | None) -> Atoms:
    """`values` are sorted, and weights are positive."""
    count = len(values)
    ranks = np.exp(np.arange(0, np.log(count / 2), _GROWTH)).astype(int)
    ranks = np.concatenate([ranks, count - ranks, np.arange(0, count, count // _GROUPS)])
    cuts = np.concatenate([values[ranks], np.linspace(values[0], values[-1], _GROUPS)])
    # A run of equal values is a group to itself, so that the weight of an extreme value is exact.
    tied = cuts[values[np.minimum(np.searchsorted(values, cuts) + 1, count - 1)] == cuts]
    starts = np.concatenate([np.searchsorted(values, cuts), np.searchsorted(values, tied, "right")])
    starts = np.union1d(starts[starts < count], np.arange(0, count, _CHUNK))
    sizes = np.diff(starts, append=count)
    first, last = values[starts], values[starts + sizes - 1]
    widths, sums = np.where(last > first, last - first, 1), np.empty((4, len(starts)))
    for begin in range(0, count, _CHUNK):
        rows, groups = slice(begin, begin + _CHUNK), slice(*np.searchsorted(starts, [begin, begin + _CHUNK]))
        offsets = (values[rows] - np.repeat(first[groups], sizes[groups])) / np.repeat(widths[groups], sizes[groups])
        terms = np.ones(len(offsets)) if weights is None else weights[rows].copy()
        for power in range(4):
            sums[power, groups] = np.add.reduceat(terms, starts[groups] - begin)
            terms *= offsets
    mean, second, third = sums[1:] / sums[0]
    variance = np.maximum(second - mean**2, 0)
    split = variance > 1e-10
    lean = np.where(split, (third - 3 * mean * second + 2 * mean**3) / np.where(split, 2 * variance, 1), 0)
    reach = np.sqrt(lean**2 + variance) * split
    upper = np.where(split, 0.5 - lean / np.where(split, 2 * reach, 1), 0)
    points = np.clip(first + widths * np.stack([mean + lean - reach, mean + lean + reach]), first, last).T.ravel()
    masses = (np.stack([1 - upper, upper]) * sums[0] / sums[0].sum()).T.ravel()
    return Atoms(points[masses > 0], np.log(masses[masses > 0]))
