"""Find a pretrained model's files, and load them frozen, in the fastest precision that the device has."""

import hashlib
from pathlib import Path
from typing import Any

import orjson
import torch
from huggingface_hub import get_cached_repo_tree, snapshot_download
from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError
from transformers import AutoModel
from transformers.utils import logging

# Settings, vocabularies and safetensors: never code, and never pickled weights.
WANTED = ["*.json", "*.txt", "*.model", "model*.safetensors"]
UNWANTED = ["onnx/*", "openvino/*"]

logging.disable_progress_bar()  # type: ignore[no-untyped-call]
logging.set_verbosity_error()  # type: ignore[no-untyped-call]


def locate(name: str, revision: str | None) -> tuple[Path, str, str]:
    """The model's folder, the name that finds it again, and the revision that identifies its contents."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder, str(folder.resolve()), _digest(folder)
    if name.startswith(("/", ".", "~")):
        raise FileNotFoundError("there is no such folder")
    options: dict[str, Any] = {"revision": revision, "allow_patterns": WANTED, "ignore_patterns": UNWANTED}
    try:
        # Only the repository's listing shows whether what is on disk is whole.
        get_cached_repo_tree(name, revision=revision)
        folder = Path(snapshot_download(name, local_files_only=True, **options))
    except (CachedRepoTreeNotFoundError, LocalEntryNotFoundError):
        folder = Path(snapshot_download(name, **options))
    return folder, name, folder.name


def read_settings(path: Path, default: Any) -> Any:
    return orjson.loads(path.read_bytes()) if path.exists() else default


def fastest_precision(device: torch.device) -> torch.dtype:
    """Not int8, whose vectors stray too far from the model's own to be mixed with another machine's."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return torch.bfloat16 if native else torch.float32


def load_network(folder: Path, device: torch.device, precision: torch.dtype) -> Any:
    network, report = AutoModel.from_pretrained(
        folder, dtype=precision, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    # Weights that are missing would be drawn at random, differently in each process.
    missing = set(report["missing_keys"]) & dict(network.named_parameters()).keys()
    if untrained := sorted(key for key in missing if not key.startswith("pooler.")):
        raise ValueError(f"its files lack {len(untrained)} weights, such as {untrained[0]}")
    if missing:
        network.pooler = None
    return network.requires_grad_(False).to(device)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted({path for pattern in WANTED for path in folder.rglob(pattern)}):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]
