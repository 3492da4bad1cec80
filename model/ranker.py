"""The ranker: a linear term plus one small hidden layer over each candidate's signals."""

from typing import NamedTuple

import numpy as np

from model.arrays import Floats
from model.compiled import lean

# Each input, with the name under which explanations show it. The order is part of the bundle format.
INPUTS = {
    "network": "taste",
    "network_gap": "taste",
    "network_cosine": "taste",
    "closest": "taste",
    "farthest": "taste",
    "newest": "taste",
    "together": "liked together",
    "together_most": "liked together",
    "together_lift": "liked together",
    "walk": "liked together",
    "neighbours_together": "liked together",
    "near_history": "similar content",
    "history_near": "similar content",
    "neighbours_near": "similar content",
    "first_cosine": "similar content",
    "other_cosine": "similar content",
    "popularity": "popular",
    "trend_short": "trending",
    "trend_medium": "trending",
    "trend_long": "trending",
    "freshness": "trending",
    "surge": "trending",
    "untried": "new",
    "posted": "new",
    "repeat": "repeat",
    "history_length": "history",
    "history_popularity": "history",
    "history_freshness": "history",
    "fans": "liked together",
    "age": "trending",
    "vogue": "trending",
    "following": "liked together",
    "following_lift": "liked together",
}
INPUT_COUNT = len(INPUTS)
(
    NETWORK,
    NETWORK_GAP,
    NETWORK_COSINE,
    CLOSEST,
    FARTHEST,
    NEWEST,
    TOGETHER,
    TOGETHER_MOST,
    TOGETHER_LIFT,
    WALK,
    NEIGHBOURS_TOGETHER,
    NEAR_HISTORY,
    HISTORY_NEAR,
    NEIGHBOURS_NEAR,
    FIRST_COSINE,
    OTHER_COSINE,
    POPULARITY,
    TREND_SHORT,
    TREND_MEDIUM,
    TREND_LONG,
    FRESHNESS,
    SURGE,
    UNTRIED,
    POSTED,
    REPEAT,
    HISTORY_LENGTH,
    HISTORY_POPULARITY,
    HISTORY_FRESHNESS,
    FANS,
    AGE,
    VOGUE,
    FOLLOWING,
    FOLLOWING_LIFT,
) = range(INPUT_COUNT)


class Ranker(NamedTuple):
    """score = linear . x + output . relu(hidden x + bias). A simple blend has no hidden units.

    For a posted item `posted` is added to `linear`: its signals are guesses from content, and weigh otherwise.
    """

    linear: Floats
    posted: Floats
    hidden: Floats
    bias: Floats
    output: Floats


def blend(weights: dict[str, float]) -> Ranker:
    linear = np.array([weights.get(name, 0) for name in INPUTS], np.float32)
    return Ranker(
        linear, np.zeros_like(linear), np.zeros((0, INPUT_COUNT), np.float32), linear[:0].copy(), linear[:0].copy()
    )


@lean
def score(ranker: Ranker, inputs: Floats, count: int, scores: Floats) -> None:
    """Score the first `count` columns of `inputs` [inputs, candidates]."""
    for candidate in range(count):
        total = np.float32(0)
        for signal in range(INPUT_COUNT):
            total += (ranker.linear[signal] + ranker.posted[signal] * inputs[POSTED, candidate]) * inputs[
                signal, candidate
            ]
        scores[candidate] = total
    for unit in range(len(ranker.bias)):
        weights, bias, output = ranker.hidden[unit], ranker.bias[unit], ranker.output[unit]
        for candidate in range(count):
            total = bias
            for signal in range(INPUT_COUNT):
                total += weights[signal] * inputs[signal, candidate]
            scores[candidate] += output * max(total, np.float32(0))
