"""What an evaluation found. These classes are the JSON file; the terminal table and the page are views of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from model.arrays import Ints
from training.evaluation import metrics
from training.evaluation.metrics import Pairs

KS = (5, 10, 20, 50)
HEADLINE = "recall@20"
OURS = "idfree"
BASELINES = ("popular", "trending", "item-knn", "content")
# Below this, few users have a hit at all, and the bootstrap's intervals are too narrow.
ENOUGH_USERS = 100
TOO_FEW = "too few users to tell"


@dataclass
class Difference:
    """`idfree` minus another method, user by user, with its interval."""

    mean: float
    low: float
    high: float
    verdict: str


@dataclass
class Comparison:
    """Every method on the same users. Each table is keyed by method, then by metric."""

    users: int
    results: dict[str, dict[str, float]]
    intervals: dict[str, dict[str, tuple[float, float]]]
    paired: dict[str, dict[str, Difference]]


@dataclass(kw_only=True)
class Report(Comparison):
    split: str
    seed: int
    # Rows by part.
    rows: dict[str, int]
    # By topic, then by label: the comparison again on some users, some targets or other candidates.
    breakdowns: dict[str, dict[str, Comparison]] = field(default_factory=dict)
    # What only this split measures.
    figures: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # From the scored bundle's manifest.
    config: dict[str, Any] = field(default_factory=dict)
    curve: list[dict[str, float]] = field(default_factory=list)
    validation: dict[str, Any] = field(default_factory=dict)

    def conclusion(self) -> str:
        if self.users < ENOUGH_USERS:
            return (
                f"Only {self.users} users could be scored: {TOO_FEW} which method is best "
                f"(that takes at least {ENOUGH_USERS}). Try another split, or more data."
            )
        best = max((name for name in self.paired if name != "encoder"), key=lambda name: self.results[name][HEADLINE])
        gap = self.paired[best][HEADLINE]
        figures = f"Recall@20 {gap.mean:+.4f}, 95% interval {gap.low:+.4f} to {gap.high:+.4f}"
        if gap.verdict in ("better", "worse"):
            return f"idfree is {gap.verdict} than the best baseline, {best} ({figures})."
        return f"idfree is too close to the best baseline, {best}, for {self.users:,} users to tell ({figures})."


def compare(
    tops: Mapping[str, Ints], targets: Pairs, ks: Sequence[int] = (20,), items: int | None = None
) -> Comparison:
    """Score the users who have a target. Coverage needs the number of `items` on offer."""
    users = np.flatnonzero(np.diff(targets.indptr))
    targets = targets[users]
    comparison = Comparison(len(users), {}, {}, {})
    values = {
        name: {f"{f.__name__}@{k}": f(top[users], targets, k) for f in (metrics.recall, metrics.ndcg) for k in ks}
        for name, top in tops.items()
    }
    for name, own in values.items():
        results = comparison.results[name] = {metric: float(each.mean()) for metric, each in own.items()}
        intervals = comparison.intervals[name] = {metric: metrics.interval(each) for metric, each in own.items()}
        if items:
            results |= {f"coverage@{k}": metrics.coverage(tops[name][users], items, k) for k in ks}
            intervals |= {f"coverage@{k}": metrics.coverage_interval(tops[name][users], items, k) for k in ks}
        if name != OURS:
            comparison.paired[name] = {}
            for metric, theirs in own.items():
                ours = values[OURS][metric]
                low, high = metrics.paired_interval(ours, theirs)
                verdict = "better" if low > 0 else "worse" if high < 0 else "no clear difference"
                comparison.paired[name][metric] = Difference(
                    float((ours - theirs).mean()), low, high, verdict if len(users) >= ENOUGH_USERS else TOO_FEW
                )
    return comparison
