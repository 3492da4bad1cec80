"""Train on the active version's data, the store's and an export's, and activate the result unless it is worse."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from idfree.challenge import Verdict, challenge
from model.bundle import Bundle
from model.changes import Change, Erasure
from model.state import LiveState
from model.versions import active_version, publish
from service.store import Store
from training.assemble import absorb, add_interactions, from_bundle
from training.config import Config
from training.dataset import Dataset
from training.pipeline import train

# These describe the machine that trained, not the model.
_LOCAL_SETTINGS = ("device", "cache_folder")


def retrain(
    models: Path, active: Bundle, store: Store, export: pl.DataFrame | None, settings: dict[str, Any], compare: bool
) -> str:
    """Call it under the training lock. `settings` go over the active version's. Returns what happened, as a line."""
    config = _config(active, settings)
    absorbed = LiveState(active).first_sequence(store.head().epoch)
    pages = list(store.pages(absorbed if export is None else 0))
    changes = [change for page in pages for change in page.changes]
    later = [change for change in changes if change.sequence > absorbed]

    known = dataset = from_bundle(active)
    if export is not None:
        dataset = add_interactions(dataset, _without_erased(export, dataset, changes))
    dataset = absorb(dataset, later, pages[-1].reached)

    verdict = (
        challenge(active, known.interactions, later, dataset, config) if compare else Verdict(True, "not compared")
    )
    if not verdict.passed:
        return f"Version {active.manifest.version} stays active, as the new model is worse: {verdict.reason}"
    bundle = train(dataset, config)
    bundle.manifest.validation["comparison"] = verdict.reason
    if active_version(models) != active.manifest.version:
        version = publish(bundle, models, activate=False)
        return f"Version {version} is written but not active, as another was activated meanwhile"
    return f"Version {publish(bundle, models)} is active: {verdict.reason}"


def _config(active: Bundle, settings: dict[str, Any]) -> Config:
    values = {
        name: value
        for name, value in active.manifest.config.items()
        if name in Config.model_fields and name not in _LOCAL_SETTINGS
    }
    for name, value in settings.items():
        values[name] = values.get(name, {}) | value if isinstance(value, dict) else value
    return Config.model_validate(values)


def _without_erased(export: pl.DataFrame, dataset: Dataset, changes: list[Change]) -> pl.DataFrame:
    """An export may still hold the rows of users erased long ago."""
    alone = add_interactions(replace(dataset, interactions=dataset.interactions.clear()), export)
    return absorb(alone, (change for change in changes if isinstance(change.write, Erasure)), None).interactions
