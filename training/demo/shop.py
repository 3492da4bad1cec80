"""Invent products, customers with tastes, and what they did over three months."""

import csv
import random
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from PIL import ImageColor
from tqdm import tqdm

from training.demo.drawing import PATTERNS, draw_product

KINDS: dict[str, dict[str, Any]] = tomllib.loads(files("training.demo").joinpath("products.toml").read_text("utf-8"))
PALETTES = {
    "warm": {"terracotta": "#cf6644", "mustard": "#dfa52c", "red": "#c43d42"},
    "cool": {"navy": "#34508c", "teal": "#23898e", "sky blue": "#62a4d8"},
    "earthy": {"olive": "#7f8c45", "forest green": "#366b4f", "charcoal": "#565b66"},
    "soft": {"pink": "#e48a9d", "lilac": "#9a84cc", "mint": "#6dbb9e"},
}
COLOURS = {name: (palette, code) for palette, colours in PALETTES.items() for name, code in colours.items()}
RANGES = ("Harbour", "Meadow", "Summit", "Atlas", "Juniper", "Drift", "Ember", "Fjord", "Orchard", "Dune", "Cove")
# Each of the shop's own lines, and what it does to the price.
BRANDS = {"Demo Basics": 0.7, "Demo Studio": 1.0, "Demo Reserve": 1.5}
CUSTOMERS_PER_PRODUCT = 3
DAYS = 90


@dataclass
class Product:
    id: str
    kind: str
    colour: str
    pattern: str
    appeal: float


def write_shop(folder: Path, size: int, seed: int = 0) -> tuple[Path, Path]:
    """Write `size` products with their pictures, and their customers' events. Returns (interactions, items)."""
    chance = random.Random(seed)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    products = list(_products(size, chance))
    items = [_describe(product, chance) for product in products]
    for product, item in zip(tqdm(products, desc="Drawing products", unit="item"), items, strict=True):
        colour = ImageColor.getrgb(COLOURS[product.colour][1])
        picture = draw_product(KINDS[product.kind]["drawing"], colour, product.pattern)
        picture.save(folder / item["image"], quality=92)
    customers = (f"customer-{number + 1:03}" for number in range(size * CUSTOMERS_PER_PRODUCT))
    events = [event for customer in customers for event in _events(customer, products, chance)]
    events.sort(key=lambda event: event["timestamp"])
    return _write(folder / "interactions.csv", events), _write(folder / "items.csv", items)


def _products(size: int, chance: random.Random) -> Iterator[Product]:
    looks = [(colour, pattern) for colour in COLOURS for pattern in PATTERNS]
    looks_by_kind = {kind: cycle(chance.sample(looks, len(looks))) for kind in KINDS}
    for number, kind in enumerate(islice(cycle(KINDS), size), start=1):
        yield Product(f"sku-{number:03}", kind, *next(looks_by_kind[kind]), appeal=chance.lognormvariate(0, 0.5))


def _describe(product: Product, chance: random.Random) -> dict[str, str]:
    kind = KINDS[product.kind]
    material, brand = chance.choice(kind["materials"]), chance.choice(list(BRANDS))
    look = product.colour if product.pattern == "plain" else f"{product.pattern} {product.colour}"
    return {
        "item_id": product.id,
        "title": f"{chance.choice(RANGES)} {product.kind}, {look}",
        "description": f"{' '.join(chance.sample(kind['details'], 2))} Made of {material}.",
        "categories": f"{kind['department']} > {product.kind}",
        "brand": brand,
        "price": f"{round(kind['price'] * BRANDS[brand] * chance.uniform(0.85, 1.15)):.2f}",
        "colour": product.colour,
        "material": material,
        "image": f"images/{product.id}.jpg",
    }


def _events(customer: str, products: Sequence[Product], chance: random.Random) -> Iterator[dict[str, str]]:
    """A customer favours one department, three kinds of product, a palette and a pattern."""
    department = KINDS[chance.choice(products).kind]["department"]
    at_home = [kind for kind in KINDS if KINDS[kind]["department"] == department]
    kinds = {*chance.sample(at_home, 2), chance.choice(list(KINDS))}
    palette, pattern = chance.choice(list(PALETTES)), chance.choice(PATTERNS)

    def liking(product: Product) -> float:
        kind = 40 if product.kind in kinds else 10 if product.kind in at_home else 1
        look = (8 if COLOURS[product.colour][0] == palette else 1) * (2.5 if product.pattern == pattern else 1)
        return product.appeal * kind * look

    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    seen = chance.choices(products, [liking(product) for product in products], k=chance.randint(5, 16))
    for item_id in dict.fromkeys(product.id for product in seen):
        moment = midnight - timedelta(seconds=chance.randint(3600, DAYS * 86400))
        for event_type in ("view", "cart", "purchase")[: chance.choices([1, 2, 3], [6, 2, 2])[0]]:
            yield {"user_id": customer, "item_id": item_id, "event_type": event_type, "timestamp": moment.isoformat()}
            moment += timedelta(seconds=chance.randint(20, 600))


def _write(path: Path, rows: Sequence[dict[str, str]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path
