"""Find each item's picture: by its path, by the item's id in a folder, or at a URL on a listed host."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from model.errors import InputError
from training.files.arguments import FileOptions
from training.files.products import ID, ItemRows
from training.files.summary import LINE
from training.files.values import leaves, rewrite, structured

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif")
URL = re.compile(r"(?i)(?:https?:)?//([^/?#]*)")


def find_pictures(
    products: pl.DataFrame, aliases: list[list[str]], rows: ItemRows, options: FileOptions
) -> list[Path | None]:
    report = rows.report
    references = _references(products, rows)
    beside = report.path.absolute().parent
    if options.images and not options.images.is_dir():
        raise InputError(f"--images {options.images}: no such folder")
    folder = options.images.absolute() if options.images else beside / "images"
    found = [_on_disk(reference, beside, folder) if reference else None for reference in references]
    # Where the file gives paths, an item without one has no picture, unless the user names a folder.
    if None in found and (options.images or not any(found)) and (tree := _files_by_name(folder)):
        for row, (item, others, reference) in enumerate(zip(products[ID], aliases, references, strict=True)):
            names = [item, *others, unquote(reference.split("?")[0].rpartition("/")[2]) if reference else ""]
            found[row] = found[row] or next((Path(tree[name]) for name in names if name in tree), None)
        report.notes.append(f"pictures are also looked for by name under {folder}")
    problems = {row: "no such picture file" for row, name in enumerate(references) if name and not found[row]}
    if urls := {row: references[row] for row in problems if URL.match(references[row])}:
        from training.files.fetch import fetch_pictures

        fetched = fetch_pictures(set(urls.values()), options.image_hosts, options.image_cache)
        for row, url in urls.items():
            if isinstance(result := fetched[url], Path):
                found[row] = result
                del problems[row]
            else:
                problems[row] = result
    failed = pl.DataFrame({"row": list(problems), "reason": list(problems.values())}, {"row": pl.UInt32, "reason": str})
    for (reason,), group in failed.group_by("reason", maintain_order=True):
        examples = pl.Series([references[row] for row in group["row"].head(2)])
        report.record("kept", str(reason), products[LINE].gather(group["row"]), examples)
    return found


def _references(products: pl.DataFrame, rows: ItemRows) -> list[str]:
    """The first path or URL of each product; empty for none."""
    names = rows.find("image")
    if names:
        rows.report.columns["image"] = names
    firsts = [
        rewrite(products[name], r"^[\[{]", _first_of_list)
        .str.replace(r"(?i)(\.(?:jpe?g|png|webp|gif|avif))\s*[,|;].*|\s*[,|]\s*https?://.*", "$1")
        .replace("", None)
        for name in names
    ]
    return products.with_columns(pl.coalesce(*firsts, pl.lit("")).alias(ID))[ID].to_list()


def _first_of_list(cell: str) -> str:
    value = structured(cell)
    first = value[0] if isinstance(value, list) and value else value
    if isinstance(first, dict):
        # Amazon lists each picture in several sizes.
        first = [first.get(size) for size in ("large", "src", "url", "hi_res", "path", "thumb")]
    return next(iter(leaves(first)), "")


def _on_disk(reference: str, *folders: Path) -> Path | None:
    if URL.match(reference):
        return None
    paths = (folder / reference.replace("\\", "/") for folder in folders)
    # Unlike Path.is_file, this is simply false for a name that is too long.
    return next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113


def _files_by_name(folder: Path) -> dict[str, str]:
    """Every picture in the tree, under its name with and without the suffix."""
    tree: dict[str, str] = {}
    for parent, _, names in sorted(os.walk(folder)):
        for name in sorted(names):
            if name.lower().endswith(SUFFIXES):
                for spelling in (name, name.rpartition(".")[0]):
                    tree.setdefault(spelling, f"{parent}/{name}")
    tree.pop("", None)
    return tree
