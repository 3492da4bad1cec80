"""Train on part of a data set, and score the service's own lists on the rest, beside baselines."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from model.arrays import Array, Ints, Mask
from model.bundle import Bundle
from model.changes import Change, ItemWrite
from model.errors import InputError
from model.state import LiveState
from training import pipeline
from training.config import Config
from training.dataset import Dataset
from training.evaluation import metrics
from training.evaluation.breakdowns import by_history_and_popularity, compare_each, narrowed
from training.evaluation.holdout import Holdout, hold_out, training_side
from training.evaluation.lists import queries_for, top_lists
from training.evaluation.report import KS, OURS, Report, compare
from training.evaluation.splits import PARTS, Split, make_split

# Baselines score every item for every user, so by default the users are sampled to keep within this many scores.
_SCORES = 2_000_000_000
_FEWEST_SAMPLED = 2000


@dataclass
class Evaluation:
    report: Report
    bundle: Bundle
    # The cold items, as they were posted to the bundle before it was scored.
    posted: list[ItemWrite]
    holdout: Holdout


def evaluate(
    dataset: Dataset,
    config: Config,
    split_name: str | None = None,
    catalogued: bool = True,
    max_users: int | None = None,
    weights: dict[str, Array] | None = None,
) -> Evaluation:
    """`catalogued` is False when the items came from the interactions alone, and so include the future's.

    With another bundle's `weights`, the network is applied without training.
    """
    split = make_split(dataset, split_name, config.seed)
    if split.cold_items is not None and not dataset.content.features:
        raise InputError("--split cold-items needs items with text, images or --features, to place the new items by")
    known, known_items = training_side(dataset, split, catalogued)
    refit = split.name != "given"
    posted = [] if split.cold_items is None else _item_writes(dataset, split.cold_items)

    present = np.zeros(len(dataset.items), bool) if split.cold_items is None else split.cold_items.copy()
    present[known_items] = True
    allowed = present & dataset.listed & np.array([item.available for item in dataset.items])
    learnt = split.train | split.valid if refit else split.train
    max_users = max_users or max(_SCORES // len(dataset.items), _FEWEST_SAMPLED)
    holdout = hold_out(dataset, split, learnt, allowed, config, config.repeats, max_users)
    cold = None if split.cold_users is None else split.cold_users[holdout.users]
    targets = narrowed(holdout.targets, users=cold)
    if not targets.nnz:
        advice = "No user has both an earlier liking and a held-out one: try another split."
        raise InputError(" ".join([f"--split {split.name} leaves nobody to score.", *holdout.notes, advice]))

    rows = split.train | split.valid
    bundle = pipeline.fit(known, config, split.train[rows], split.valid[rows], refit, weights)
    state = LiveState(bundle)
    state.apply([Change(sequence, write) for sequence, write in enumerate(posted, 1)])

    rank = partial(top_lists, state, dataset, holdout, queries_for(state, dataset, split, holdout))
    tops = rank(split.cold_items)
    offered = allowed if split.cold_items is None else allowed & split.cold_items
    manifest = bundle.manifest
    report = Report(
        **vars(compare(tops, targets, KS, len(np.unique(holdout.groups[offered])))),
        split=split.name,
        seed=config.seed,
        rows={part: int(getattr(split, part).sum()) for part in PARTS},
        breakdowns=by_history_and_popularity(tops, targets, holdout),
        notes=list(holdout.notes),
        config=manifest.config,
        curve=manifest.curve,
        validation=manifest.validation,
    )
    if split.name == "time":
        _add_items_unseen_at_the_cut(report, holdout, tops, rank)
    if split.cold_items is not None:
        _add_whole_catalogue(report, holdout, split, rank(None))
    if cold is not None:
        _add_trained_users(report, holdout, cold, tops)
    return Evaluation(report, bundle, posted, holdout)


def _item_writes(dataset: Dataset, chosen: Mask) -> list[ItemWrite]:
    content, writes = dataset.content, []
    for row in np.flatnonzero(chosen).tolist():
        features = {name: matrix[row] for name, matrix in content.features.items() if matrix[row].any()}
        fingerprints = {name: content.sources[name].fingerprint for name in features}
        writes.append(
            ItemWrite(dataset.items[row], features, fingerprints, content.thumbnails[row] or None, time.time())
        )
    return writes


def _add_items_unseen_at_the_cut(
    report: Report, holdout: Holdout, tops: dict[str, Ints], rank: Callable[[Mask], dict[str, Ints]]
) -> None:
    """A catalogue exported after the cut lists items that are sure to come, which flatters a taste for new ones."""
    tried = holdout.likes > 0
    if (holdout.allowed & ~tried).any():
        without = compare_each(rank(tried), {"without": narrowed(holdout.targets, items=tried)})
        report.breakdowns["items unseen at the cut"] = {"with": compare(tops, holdout.targets), **without}


def _add_whole_catalogue(report: Report, holdout: Holdout, split: Split, tops: dict[str, Ints]) -> None:
    assert split.cold_items is not None
    report.breakdowns["ranked against"] = {"the whole catalogue": compare(tops, holdout.targets, KS)}
    cold = np.unique(holdout.groups[split.cold_items & holdout.allowed])
    shares = {name: float(np.isin(top[:, :20], cold).sum() / (top[:, :20] >= 0).sum()) for name, top in tops.items()}
    in_catalogue = len(cold) / len(np.unique(holdout.groups[holdout.allowed]))
    report.figures = {"cold_items": len(cold), "share_of_catalogue": in_catalogue, "share_of_top_20": shares}
    report.notes.append(
        f"The main results rank the {len(cold):,} cold items among themselves. They are {in_catalogue:.1%} of the "
        f"catalogue, and take {shares[OURS]:.1%} of idfree's top-20 places when ranked against all of it."
    )


def _add_trained_users(report: Report, holdout: Holdout, cold: Mask, tops: dict[str, Ints]) -> None:
    """Cold users are drawn at random and cut like the rest, so the two groups' histories are as long."""
    cohorts = {"cold": cold, "trained": ~cold}
    targets = {label: narrowed(holdout.targets, users=users) for label, users in cohorts.items()}
    report.breakdowns["by user"] = compare_each(tops, targets)
    recall = metrics.recall(tops[OURS], holdout.targets, 20)
    if cold.all() or not (trained := metrics.resampled_means(recall[~cold], seed=1)).all():
        return
    ratio = float(recall[cold].mean() / recall[~cold].mean())
    low, high = metrics.central_range(metrics.resampled_means(recall[cold]) / trained)
    lengths = {label: float(np.diff(holdout.histories.indptr)[users].mean()) for label, users in cohorts.items()}
    report.figures = {"cold_to_trained": ratio, "cold_to_trained_interval": (low, high), "mean_history": lengths}
    report.notes.append(
        f"Cold users get {ratio:.1%} of trained users' Recall@20 (95% interval {low:.1%} to {high:.1%}), "
        f"from histories of {lengths['cold']:.1f} and {lengths['trained']:.1f} items on average."
    )
