"""A models folder: one immutable folder a version, and a pointer file that names the active one."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from model.bundle import MANIFEST, Bundle, flush, read_manifest
from model.errors import InputError
from model.manifest import Manifest

# The active version, then the ones that were active before it, a line each: what `rollback` walks down.
POINTER = "ACTIVE"
_UNFINISHED = ".unfinished-"


@contextmanager
def training_lock(models: Path) -> Iterator[None]:
    """One trainer at a time. The system frees the lock of one that was killed."""
    try:
        models.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{models} is not a folder") from error
    try:
        lock = FileLock(models / ".training.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another trainer is at work in {models}") from None
    with lock:
        for leftover in models.glob(f"{_UNFINISHED}*"):
            shutil.rmtree(leftover)
        yield


def publish(bundle: Bundle, models: Path, activate: bool = True) -> str:
    """Write the bundle as a new version, which appears whole or not at all."""
    version = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
    bundle.manifest.version = version
    unfinished = models / f"{_UNFINISHED}{version}"
    unfinished.mkdir(parents=True)
    try:
        bundle.save(unfinished)
        unfinished.rename(models / version)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    flush(models)
    if activate:
        _point_at(models, version)
    return version


def activations(models: Path) -> list[str]:
    """The active version first, then those that were active before it."""
    try:
        return (models / POINTER).read_text(encoding="utf-8").split()
    except (FileNotFoundError, NotADirectoryError):
        return []


def active_version(models: Path) -> str | None:
    return next(iter(activations(models)), None)


def list_versions(models: Path) -> list[Manifest]:
    """Oldest first. A version whose manifest is unreadable is left out."""
    manifests = []
    for version in _version_names(models):
        with suppress(InputError):
            manifests.append(read_manifest(models / version))
    return sorted(manifests, key=lambda manifest: manifest.created_at)


def open_version(models: Path, version: str | None = None) -> Bundle:
    version = version or active_version(models)
    if version is None:
        raise InputError(f"{models} has no active model: run `idfree train` or `idfree models activate`")
    if version not in _version_names(models):
        raise InputError(f"{models} has no version {version}")
    return Bundle.open(models / version)


def activate(models: Path, version: str) -> None:
    open_version(models, version)
    _point_at(models, version)


def previous_version(models: Path) -> str:
    """The version that `rollback` would return to."""
    earlier = [version for version in activations(models)[1:] if (models / version).is_dir()]
    if not earlier:
        raise InputError(f"{models} has no earlier active version to roll back to")
    return earlier[0]


def rollback(models: Path) -> str:
    version = previous_version(models)
    open_version(models, version)
    _point_at(models, version, forget_active=True)
    return version


def prune(models: Path, keep: int) -> list[str]:
    """Remove all but the newest `keep` versions and the active one; return the names removed."""
    with training_lock(models), _pointer_lock(models):
        newest = [manifest.version for manifest in reversed(list_versions(models))][:keep]
        removed = sorted(set(_version_names(models)) - {*newest, active_version(models)})
        for version in removed:
            shutil.rmtree((models / version).rename(models / f"{_UNFINISHED}{version}"))
    return removed


def _version_names(models: Path) -> list[str]:
    # Matching the name too keeps `prune` away from any other folder that has a manifest.
    return [path.parent.name for path in models.glob(f"{'[0-9]' * 8}-{'[0-9]' * 6}-*/{MANIFEST}")]


def _pointer_lock(models: Path) -> FileLock:
    return FileLock(models / ".pointer.lock")


def _point_at(models: Path, version: str, forget_active: bool = False) -> None:
    with _pointer_lock(models):
        earlier = activations(models)[forget_active:]
        lines = [version, *(name for name in earlier if name != version and (models / name).is_dir())]
        draft = models / f".{POINTER}.new"
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
        flush(draft)
        draft.replace(models / POINTER)
        flush(models)
