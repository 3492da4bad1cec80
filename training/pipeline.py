"""From a data set to a bundle: the network and tables on training rows, the ranker on held-out ones, then a refit."""

import sys
from collections.abc import Iterator

import numpy as np

from model.arrays import Array, Mask
from model.bundle import Bundle, prefixed
from model.errors import InputError
from training.config import Config
from training.dataset import Dataset
from training.export import add_user_index, catalogue_arrays, make_bundle
from training.network.fit import Encodings, fit_network
from training.ranker.choose import TO_LEARN, choose_ranker
from training.ranker.periods import earlier_periods
from training.ranker.practice import Practice
from training.space import fit_content
from training.timelines import Timelines, timelines
from training.validation import figures, held_out_targets, hold_out


def train(dataset: Dataset, config: Config) -> Bundle:
    """Holds out rows of its own to choose settings; the result has learned from all."""
    if dataset.interactions.is_empty():
        raise InputError("there are no interactions to learn from")
    valid_rows = hold_out(dataset, config.seed)
    return fit(dataset, config, ~valid_rows, valid_rows, refit=True)


def fit(
    dataset: Dataset,
    config: Config,
    train_rows: Mask,
    valid_rows: Mask,
    refit: bool,
    weights: dict[str, Array] | None = None,
) -> Bundle:
    """No row outside the masks is read. With another bundle's `weights`, the network is applied, not trained."""
    seen = timelines(dataset, train_rows, config)
    if not len(seen.item):
        raise InputError("no interaction counts as a liking: check the event types, event_weights and min_rating")
    targets = held_out_targets(dataset, seen, timelines(dataset, valid_rows, config), config.repeats)
    _say("Finding similar items")
    content = fit_content(dataset.content.features, len(dataset.items), seen.user, seen.item, config.seed)
    shared = catalogue_arrays(dataset, content, int((train_rows | valid_rows).sum()))

    def network(seen: Timelines, epochs: int | None) -> Encodings:
        user, item = targets.nonzero()
        return fit_network(
            seen.user,
            seen.item,
            len(dataset.user_ids),
            dataset.content.features,
            content.neighbours,
            content.similarities,
            config,
            validation=(user, item) if epochs is None and len(user) else None,
            epochs=epochs,
            weights=weights,
        )

    def earlier(epochs: int) -> Iterator[Practice]:
        for period, (before, after) in enumerate(earlier_periods(dataset.time, train_rows, valid_rows, targets), 1):
            past = timelines(dataset, before, config)
            later = held_out_targets(dataset, past, timelines(dataset, after, config), config.repeats)
            if np.count_nonzero(np.diff(later.indptr)) >= TO_LEARN:
                _say("Practising on an earlier period")
                then = make_bundle(dataset, config, shared, content, past, network(past, epochs))
                yield Practice(then, later, config, config.seed, period)

    trained = network(seen, None if weights is None else 0)
    _say("Linking items and fitting the ranker")
    bundle = make_bundle(dataset, config, shared, content, seen, trained)
    choice = choose_ranker(
        Practice(bundle, targets, config, config.seed), earlier(trained.best_epoch), config, config.seed
    )
    _say(f"Ranking by {choice.name!r} ({choice.reason})")
    validation, curve = figures(bundle, seen, targets, choice, config), trained.curve
    if refit and valid_rows.any():
        _say("Refitting on all rows")
        del bundle
        seen = timelines(dataset, train_rows | valid_rows, config)
        trained = network(seen, trained.best_epoch)
        bundle = make_bundle(dataset, config, shared, content, seen, trained)
    bundle.arrays |= prefixed("ranker", choice.ranker._asdict()) | {"recency": np.array(choice.recency)}
    bundle.manifest.validation, bundle.manifest.curve = validation, curve
    add_user_index(bundle, seen, config.seed)
    return bundle


def _say(step: str) -> None:
    print(step, file=sys.stderr, flush=True)
