"""A small data set with real structure: items in themes, and users who keep to two of them."""

import numpy as np
import polars as pl

from model.items import Item
from model.manifest import FeatureSource
from training.assemble import assemble
from training.dataset import INTERACTIONS, Content, Tables

THEMES = 8
DIMENSIONS = {"text": 24, "image": 16}
START = 1_700_000_000


def theme_features(theme, rng):
    centres = np.random.default_rng(theme)
    return {
        name: (centres.standard_normal(size) + 0.6 * rng.standard_normal(size)).astype(np.float32)
        for name, size in DIMENSIONS.items()
    }


def make_shop(items=240, users=400, seed=0, dated=True):
    """Item `item-N` has theme N % THEMES, as its category `theme-T`; user `user-N` likes theme N % THEMES best."""
    rng = np.random.default_rng(seed)
    catalogue = [
        Item(
            f"item-{number}",
            f"Item {number}",
            categories=[f"theme-{number % THEMES}"],
            attributes={"price": 5 + number % 50, "colour": ["red", "green", "blue"][number % 3]},
        )
        for number in range(items)
    ]
    vectors = [theme_features(number % THEMES, rng) for number in range(items)]
    features = {name: np.array([row[name] for row in vectors]) for name in DIMENSIONS}
    appeal, themes, rows = rng.lognormal(0, 0.7, items), np.arange(items) % THEMES, []
    for user in range(users):
        chance = appeal * (0.01 + (themes == user % THEMES) + 0.25 * (themes == rng.integers(THEMES)))
        for item in rng.choice(items, min(rng.integers(5, 14), items), replace=False, p=chance / chance.sum()):
            time = float(START + rng.integers(90 * 86400)) if dated else None
            rows.append((f"user-{user}", f"item-{item}", time, None, None, None))
    frame = pl.DataFrame(rows, INTERACTIONS, orient="row")
    tables = Tables(frame, catalogue, [None] * items, list(range(items)), items, ["title"])
    sources = {name: FeatureSource(dimensions=size) for name, size in DIMENSIONS.items()}
    return assemble(tables, Content(features, sources, [b""] * items))
