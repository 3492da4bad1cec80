"""Where torch runs."""

import os

import torch

from model.errors import InputError

# On a CPU, torch keeps a compiled bfloat16 product for each shape that it meets, up to 1,024 in each of two caches.
# Batches seldom repeat a shape, so the caches would only fill gigabytes. Both read their size on first use.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if (name if name != "cuda" else "cuda:0") not in usable:
        raise InputError(f"device {name!r} is not available: choose from auto, {', '.join(usable)}")
    return torch.device(name)
