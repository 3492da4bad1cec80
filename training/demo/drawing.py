"""Paint a product's picture from its outline, colour and pattern."""

import re
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

Colour = tuple[int, ...]
Point = tuple[float, float]

SIDE = 384
# Drawn at twice the size and reduced, for smooth edges.
CANVAS = 2 * SIDE
UNIT = CANVAS / 100
PATTERNS = ("plain", "striped", "dotted", "checked", "two-tone")
PAINTS: dict[str, Colour] = {
    "cream": (255, 252, 244),
    "ink": (45, 48, 58),
    "wood": (176, 128, 84),
    "coffee": (92, 60, 42),
    "leaf": (78, 140, 96),
    "lemon": (248, 205, 88),
    "orange": (238, 134, 70),
}


def draw_product(drawing: str, colour: Colour, pattern: str) -> Image.Image:
    """`drawing` is in the notation of products.toml."""
    paints = PAINTS | {
        "colour": colour,
        "shade": _mix(colour, (20, 18, 30), 0.28),
        "light": _mix(colour, PAINTS["cream"], 0.5),
    }
    picture = _backdrop(colour)
    for line in drawing.strip().splitlines():
        paint, width, path = line.split(maxsplit=2)
        fill = _cloth(colour, pattern) if paint == "body" else paints[paint]
        picture.paste(fill, mask=_mask(path, float(width) * UNIT))
    return picture.reduce(CANVAS // SIDE)


def _mix(colour: Colour, other: Colour, share: float) -> Colour:
    return tuple(round(a + (b - a) * share) for a, b in zip(colour, other, strict=True))


def _backdrop(colour: Colour) -> Image.Image:
    picture = Image.new("RGB", (CANVAS, CANVAS), _mix(colour, (250, 246, 238), 0.88))
    picture.paste(_mix(colour, (248, 241, 230), 0.76), mask=_mask("O 50 49 39 39", 0))
    shadow = _mask("O 50 83 27 2.2", 0).filter(ImageFilter.BoxBlur(UNIT))
    picture.paste(_mix(colour, (190, 182, 172), 0.7), mask=shadow)
    return picture


def _cloth(colour: Colour, pattern: str) -> Image.Image:
    x = np.arange(CANVAS, dtype=np.float32) / UNIT
    y = x[:, None]
    if pattern == "striped":
        strength = 0.85 * (y % 7 < 2.4)
    elif pattern == "dotted":
        strength = 0.9 * (((x + y // 7 % 2 * 4) % 8 - 4) ** 2 + (y % 7 - 3.5) ** 2 < 2.2)
    elif pattern == "checked":
        strength = 0.28 * (x % 9 < 4) + 0.28 * (y % 9 < 4)
    else:
        strength = 0.6 * (y > 61 + 2 * np.sin(x / 5)) * (pattern == "two-tone")
    mask = Image.fromarray((255 * strength).astype(np.uint8)).resize((CANVAS, CANVAS), Image.Resampling.NEAREST)
    cloth = Image.new("RGB", mask.size, colour)
    cloth.paste(PAINTS["cream"], mask=mask)
    lit_from_left = Image.fromarray(np.interp(x, [45, 90], [255, 205]).astype(np.uint8)[None]).resize(mask.size)
    return ImageChops.multiply(cloth, lit_from_left.convert("RGB"))


def _mask(path: str, width: float) -> Image.Image:
    mask = Image.new("L", (CANVAS, CANVAS))
    pen = ImageDraw.Draw(mask)
    for points in _outlines(path):
        if width:
            pen.line(points, 255, round(width))
            for point in points:
                pen.circle(point, width / 2 - 0.5, 255)
        else:
            pen.polygon(points, 255)
    return mask


def _outlines(path: str) -> Iterator[list[Point]]:
    along = np.linspace(0, 1, 24)[:, None]
    angles = np.linspace(0, 2 * np.pi, 96)
    for outline in re.findall(r"[MO][^MO]+", path):
        points: list[Point] = []
        for command, numbers in re.findall(r"([MLQO])([^MLQO]+)", outline):
            given = np.array(numbers.split(), float).reshape(-1, 2) * UNIT
            if command == "Q":
                given = (1 - along) ** 2 * points[-1] + 2 * along * (1 - along) * given[0] + along**2 * given[1]
            elif command == "O":
                given = given[0] + given[1] * np.column_stack([np.cos(angles), np.sin(angles)])
            points += [(x, y) for x, y in given.tolist()]
        yield points
