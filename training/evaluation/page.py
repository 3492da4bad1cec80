"""A report as one HTML file, with its charts as inline SVG: no script, and nothing fetched."""

from collections import Counter
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined

from model.arrays import unit_rows
from model.bundle import Bundle
from model.items import Item
from model.placement import project
from training.evaluation.report import ENOUGH_USERS, HEADLINE, OURS, Report

MAPPED_ITEMS = 500
_FEWEST_MAPPED = 10
_NAMED_CATEGORIES = 7
OTHER = "other"


@dataclass
class Point:
    """`x` and `y` run from 0 to 1."""

    x: float
    y: float
    title: str
    modality: str
    category: str


class Curve(NamedTuple):
    name: str
    epochs: list[float]
    values: list[float]


def render_page(report: Report, bundle: Bundle, source: str) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    constants = {"ours": OURS, "headline": HEADLINE, "enough_users": ENOUGH_USERS, "other": OTHER}
    return template.render(constants, report=report, source=source, curves=_curves(report), points=map_points(bundle))


def _curves(report: Report) -> list[Curve]:
    curves = []
    for key, name in (("loss", "Training loss"), (HEADLINE, "The network's Recall@20 on validation rows")):
        if records := [record for record in report.curve if key in record]:
            curves.append(Curve(name, [record["epoch"] for record in records], [record[key] for record in records]))
    return curves


def map_points(bundle: Bundle) -> list[Point]:
    """A t-SNE of some items' embeddings as the network projects them: a point for each modality that an item has."""
    from sklearn.manifold import TSNE  # A second to import, and only the page needs it.

    rows = np.random.default_rng(0).permutation(np.flatnonzero(bundle.arrays["items"]["listed"]))[:MAPPED_ITEMS]
    embeddings = project(bundle.section("placement"), {name: matrix[rows] for name, matrix in bundle.features.items()})
    shown = [(name, place) for name, matrix in embeddings.items() for place in np.flatnonzero(matrix.any(axis=1))]
    vectors = np.array([embeddings[name][place] for name, place in shown])
    if len(np.unique(vectors, axis=0)) < _FEWEST_MAPPED:
        return []
    flat = TSNE(perplexity=min(30, len(shown) / 4), max_iter=400, random_state=0).fit_transform(unit_rows(vectors))
    flat = (flat - flat.min(axis=0)) / np.ptp(flat, axis=0)

    items = [Item.from_json(bundle.item_fields[row]) for row in rows]
    categories = [item.categories[0] if item.categories else OTHER for item in items]
    named = dict(Counter(categories).most_common(_NAMED_CATEGORIES))
    categories = [category if category in named else OTHER for category in categories]
    return [
        Point(x, y, items[place].title[:100] or items[place].id, name, categories[place])
        for (x, y), (name, place) in zip(flat.tolist(), shown, strict=True)
    ]
