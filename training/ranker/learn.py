"""Gradient descent on a softmax over each list's candidates."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional
from tqdm import tqdm

from model import ranker as signal
from model.arrays import Array, Floats, Mask
from model.ranker import INPUT_COUNT, INPUTS, Ranker
from training.ranker.lists import Lists

FEWEST_LISTS = 100
# More of these never lowers a score. So an item that gathers events rises, and no quirk of a data set (such as
# rare items having been filtered out) can teach that unpopular is good.
_RISING = [
    signal.POPULARITY,
    signal.TREND_SHORT,
    signal.TREND_MEDIUM,
    signal.TREND_LONG,
    signal.FRESHNESS,
    signal.SURGE,
    signal.VOGUE,
]
# With fewer users than this, nor does more of any evidence of taste. Left free, the weights would fit noise, and
# could turn against the strongest matches of all, which a few users never show.
_USERS_TO_BE_FREE = 1000
_EVIDENCE = [n for n, group in enumerate(INPUTS.values()) if group in ("taste", "liked together", "similar content")]
# These describe the whole list, which for a posted item's correction is not a usual one.
_OF_THE_LIST = [signal.NETWORK_GAP, signal.HISTORY_LENGTH, signal.HISTORY_POPULARITY, signal.HISTORY_FRESHNESS]
_BATCH, _NEGATIVES, _RATE, _DECAY = 256, 63, 0.02, 0.4
# Over several periods, each item gets a score of its own for each, which is then thrown away. It soaks up the luck of a
# hit or a flop, which the weights would otherwise bend to explain. Its penalty is in held-out likings.
_LUCK_PENALTY, _LUCK_RATE = 30, 0.05
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 20, 150, 1000


def learn_posted(ranker: Ranker, lists: Lists, seed: int) -> Ranker:
    """Add the correction that best orders `lists` of posted items alone. It leaves their mean score as it was."""
    scores = lists.scores(ranker)
    lists.inputs[:, _OF_THE_LIST] = 0
    correction = learn(lists, 0, seed, scores)
    present = np.isfinite(shifts := lists.scores(correction))
    correction.linear[signal.POSTED] -= shifts[present].mean()
    return ranker._replace(posted=correction.linear)


def learn(lists: Lists, units: int, seed: int, on_top_of: Floats | None = None) -> Ranker:
    """A ranker with that many hidden units; 0 makes it linear. Each step sees a sample of each list."""
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    line, column = np.nonzero(lists.wanted)
    # A user with many held-out items counts about as one with a few, as in the metrics.
    chance = lists.targets[line] ** -0.5
    steps = int(np.clip(_EPOCHS * len(line) / _BATCH, _FEWEST_STEPS, _MOST_STEPS if units else _MOST_STEPS // 4))
    present = np.arange(lists.wanted.shape[1]) < lists.sizes[:, None]
    table, starts = lists.inputs.transpose(0, 2, 1)[present], np.cumsum(lists.sizes) - lists.sizes
    is_wanted = lists.wanted[present]
    given = np.zeros(len(table), np.float32) if on_top_of is None else on_top_of[present]
    spread, mean = (values.numpy() for values in torch.std_mean(torch.from_numpy(table), dim=0, correction=0))
    # An input that never varies here gets no weight.
    scale = np.where(spread > 1e-6, 1 / np.maximum(spread, 0.2 * (table.max(axis=0) == 1) + 1e-6), 0)
    rising = _RISING
    if len(np.unique(lists.users)) < _USERS_TO_BE_FREE:
        rising = _RISING + _EVIDENCE
        scale[signal.NETWORK_GAP] *= -1
    inputs = torch.from_numpy(table).sub_(torch.from_numpy(mean).float()).mul_(torch.from_numpy(scale).float())

    linear, bias = torch.zeros(INPUT_COUNT), torch.zeros(units)
    hidden = torch.randn(units, INPUT_COUNT, generator=generator) / INPUT_COUNT**0.5
    # Each unit's output keeps its sign, which makes the rising inputs easy to hold.
    signs = torch.where(torch.arange(units) % 2 == 0, 1.0, -1.0)
    output = 0.1 * signs
    parameters = [values.requires_grad_() for values in (linear, hidden, bias, output)]
    whose = _item_periods(lists, present)
    luck = torch.zeros(0 if whose is None else whose.max() + 1, requires_grad=True)
    groups: list[dict[str, Any]] = [{"params": parameters}, {"params": [luck], "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, weight_decay=_DECAY, fused=True)
    batches = rng.choice(len(line), (steps, _BATCH), p=chance / chance.sum())
    for step, batch in enumerate(tqdm(batches, "Ranker", unit="step", delay=1, leave=False)):
        first, sizes = starts[line[batch], None], lists.sizes[line[batch], None]
        rows = np.hstack([first + column[batch, None], first + (rng.random((_BATCH, _NEGATIVES)) * sizes).astype(int)])
        seen = inputs.index_select(0, torch.from_numpy(rows).view(-1))
        scores = (seen @ linear + functional.linear(seen, hidden, bias).relu() @ output).view(rows.shape)
        offsets = np.where(is_wanted[rows], -1e4, np.log(sizes / _NEGATIVES)).astype(np.float32)
        offsets[:, 0] = 0
        if whose is not None:
            scores = scores + luck.index_select(0, torch.from_numpy(whose[rows]).view(-1)).view(rows.shape)
        loss = -(scores + torch.from_numpy(offsets + given[rows])).log_softmax(dim=1)[:, 0].mean()
        loss = loss + _LUCK_PENALTY * luck.square().sum() / len(line)
        for group, rate in zip(optimiser.param_groups, (_RATE, _LUCK_RATE), strict=True):
            group["lr"] = rate * (1 - step / steps)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        with torch.no_grad():
            output.copy_(signs * (signs * output).relu())
            hidden[:, rising] = signs[:, None] * (signs[:, None] * hidden[:, rising]).relu()
            linear[rising] = linear[rising].relu()

    direct, weights, biases, outputs = (values.detach().numpy() for values in parameters)
    unscaled = direct * scale, np.zeros(INPUT_COUNT), weights * scale, biases - weights @ (mean * scale), outputs
    return Ranker(*(np.ascontiguousarray(values, np.float32) for values in unscaled))


def _item_periods(lists: Lists, present: Mask) -> Array | None:
    """A number for each candidate that is the same for one item in one period. None without earlier periods."""
    if not lists.periods.any():
        return None
    return np.asarray((lists.periods[:, None] * (lists.items.max() + np.int64(1)) + lists.items)[present])
