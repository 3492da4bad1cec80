"""Which users take to which items, fashion aside. The network is timeless, and knows a new hit only as popular.

Two small towers, one for users and one for items, learn to tell who liked what among the likings of one moment.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from model.arrays import Array, Floats, unit_rows
from model.records import Encodings, Fans, no_fans
from training.moments import Moment, moments
from training.network.losses import MASKED
from training.timelines import Timelines

# Pairs of towers, each from its own start. Their mean is steadier than one pair as large.
_PAIRS, _UNITS, _AXES = 2, 64, 16
# The network has seen these likings, so more passes would learn to read them off its encodings.
_EPOCHS, _FEWEST_STEPS = 6, 50
_RATE, _DECAY, _DROPOUT = 0.01, 0.4, 0.3
_BLOCK = 65_536


class _Tower(nn.Module):
    def __init__(self, usual: Floats) -> None:
        super().__init__()
        self.usual = torch.from_numpy(usual)
        self.hidden, self.axes = nn.Linear(len(usual), _UNITS), nn.Linear(_UNITS, _AXES)

    def forward(self, lines: Floats) -> Tensor:
        inputs = torch.from_numpy(lines) - self.usual
        if self.training:
            # Several times faster on a CPU than torch's dropout.
            inputs *= torch.rand_like(inputs).gt_(_DROPOUT).div_(1 - _DROPOUT)
        outputs: Tensor = self.axes(self.hidden(inputs).relu())
        return outputs


class _Pair(NamedTuple):
    users: _Tower
    items: _Tower


def fit_fans(seen: Timelines, ages: Array | None, encodings: Encodings, first_width: int, seed: int) -> Fans:
    lessons = [] if ages is None else moments(seen, ages, encodings.fold_in, encodings.content, first_width, seed)
    if not lessons:
        return no_fans()
    likes = np.bincount(seen.item, minlength=len(encodings.vectors))
    popularity = np.log1p(likes / likes.mean(), dtype=np.float32)[:, None]

    def describe(rows: Array | slice) -> Floats:
        return np.hstack([unit_rows(encodings.vectors[rows]), unit_rows(encodings.content[rows]), popularity[rows]])

    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        pairs = _train(lessons, [describe(moment.items) for moment in lessons])
    with torch.no_grad():
        return _export(pairs, lessons[0], describe, len(likes))


def _train(lessons: list[Moment], described: list[Floats]) -> list[_Pair]:
    chances = np.array([moment.weight for moment in lessons], np.float32)
    chances /= chances.sum()
    item_shares = [np.bincount(moment.chosen, moment.shares).astype(np.float32) for moment in lessons]
    usual_user = chances @ np.array([moment.shares @ moment.profiles for moment in lessons])
    usual_item = chances @ np.array([shares @ lines for shares, lines in zip(item_shares, described, strict=True)])
    return [
        _train_pair(_Tower(usual_user), _Tower(usual_item), lessons, described, item_shares, chances)
        for _ in range(_PAIRS)
    ]


def _train_pair(
    users: _Tower,
    items: _Tower,
    lessons: list[Moment],
    described: list[Floats],
    item_shares: list[Floats],
    chances: Floats,
) -> _Pair:
    optimiser = torch.optim.AdamW([*users.parameters(), *items.parameters()], weight_decay=_DECAY, fused=True)
    steps = max(_EPOCHS * len(lessons), _FEWEST_STEPS)
    draws = torch.multinomial(torch.from_numpy(chances), steps, replacement=True).tolist()
    for step, drawn in enumerate(tqdm(draws, "Fans", unit="step", delay=1, leave=False)):
        moment = lessons[drawn]
        shares, tastes = torch.from_numpy(moment.shares), users(moment.profiles)
        # Each item starts from its share of the moment, which leaves the towers only who liked it to explain.
        start = torch.where(torch.from_numpy(moment.known), MASKED, torch.from_numpy(item_shares[drawn]).log())
        scores = start.addmm_(tastes - shares @ tastes, items(described[drawn]).T)
        loss = functional.cross_entropy(scores, torch.from_numpy(moment.chosen), reduction="none") @ shares
        optimiser.param_groups[0]["lr"] = _RATE * (1 - step / steps)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
    return _Pair(users.eval(), items.eval())


def _export(pairs: list[_Pair], latest: Moment, describe: Callable[[slice], Floats], items: int) -> Fans:
    """The user towers side by side, centred on the latest users, and the item towers' outputs."""
    hidden = torch.cat([users.hidden.weight for users, _ in pairs])
    bias = torch.cat([users.hidden.bias for users, _ in pairs]) - hidden @ pairs[0].users.usual
    axes = block_diag(*(users.axes.weight.numpy() for users, _ in pairs))
    centre = latest.shares @ torch.hstack([users(latest.profiles) - users.axes.bias for users, _ in pairs]).numpy()
    tastes = np.empty((items, len(axes)), np.float32)
    for start in range(0, items, _BLOCK):
        lines = describe(slice(start, start + _BLOCK))
        tastes[start : start + _BLOCK] = torch.hstack([pair.items(lines) for pair in pairs]) / len(pairs)
    return Fans(hidden.numpy(), bias.numpy(), axes, centre, tastes)
