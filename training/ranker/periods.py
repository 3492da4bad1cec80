"""Earlier stretches of the timeline, so that the ranker learns how fashions go and not how one of them went."""

from collections.abc import Iterator

import numpy as np

from model.arrays import Array, Mask
from training.evaluation.metrics import Pairs

# They overlap by half, so that each rise and fall is seen from two starting points.
_EARLIER_PERIODS = 4
# Held-out likings that are spread over this many items already show enough rises and falls.
_ENOUGH_ITEMS = 1000


def earlier_periods(
    time: Array | None, train_rows: Mask, valid_rows: Mask, targets: Pairs
) -> Iterator[tuple[Mask, Mask]]:
    """The training rows before a cut, and as many after it as validation has, latest cut first.

    There are none unless the validation rows follow all training rows, and their `targets` crowd on few items.
    """
    if time is None or not targets.nnz or time[train_rows].max() >= time[valid_rows].min():
        return
    if _effective_items(targets) >= _ENOUGH_ITEMS:
        return
    times, length = np.sort(time[train_rows]), int(valid_rows.sum())
    for period in range(_EARLIER_PERIODS):
        first = len(times) - length - period * length // 2
        if first <= 0:
            return
        before = train_rows & (time < times[first])
        yield before, train_rows & ~before & (time <= times[first + length - 1])


def _effective_items(targets: Pairs) -> float:
    """How many equally liked items would make two likings fall on the same one as often."""
    shares = np.bincount(targets.indices) / targets.nnz
    return float(1 / (shares @ shares))
