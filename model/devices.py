"""Where torch runs."""

import torch

from model.errors import InputError


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if (name if name != "cuda" else "cuda:0") not in usable:
        raise InputError(f"device {name!r} is not available: choose from auto, {', '.join(usable)}")
    return torch.device(name)
