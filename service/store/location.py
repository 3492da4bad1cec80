"""Which store belongs to a models folder. The folder remembers the last one served, and never its password."""

import logging
import re
import uuid
from pathlib import Path

from pydantic import BaseModel, ValidationError

from model.errors import InputError

SQLITE = "sqlite:///"
DEFAULT_FILE = "store.sqlite"
MEMO_FILE = "store.json"
HIDDEN = "***"

logger = logging.getLogger(__name__)


class _Memo(BaseModel):
    # The folder's own file goes by its bare name, so that the folder can be moved.
    last: str = DEFAULT_FILE
    epochs: dict[str, str] = {}


def without_password(url: str) -> str:
    if url.startswith(SQLITE):
        return url
    url = re.sub(r"^(\w+://)?.*@", rf"\1{HIDDEN}@", url, flags=re.DOTALL)
    return re.sub(r"(password=)[^&]*", rf"\1{HIDDEN}", url)


def resolve_store(models_dir: Path, url: str | None) -> str:
    """A store that is named wins; then the one that the folder was last served from; then a file in the folder."""
    if url:
        return url
    last = _read(models_dir).last
    if HIDDEN in last:
        raise InputError(f"{models_dir} was last served from {last}: name it, with its password, in --store")
    return f"{SQLITE}{models_dir.resolve() / DEFAULT_FILE}" if last == DEFAULT_FILE else last


def remember_store(models_dir: Path, url: str, epoch: str) -> None:
    memo, name = _read(models_dir), _name(models_dir, url)
    updated = _Memo(last=name, epochs={**memo.epochs, name: epoch})
    if updated == memo:
        return
    draft = models_dir / f".{MEMO_FILE}.{uuid.uuid4().hex}"
    try:
        draft.write_text(updated.model_dump_json(indent=2))
        draft.replace(models_dir / MEMO_FILE)
    except OSError as error:
        logger.warning("%s cannot remember its store: %s", models_dir, error.strerror)


def remembered_epoch(models_dir: Path, url: str) -> str | None:
    """The epoch that this store had when the folder was last served from it. Any other means it was emptied."""
    return _read(models_dir).epochs.get(_name(models_dir, url))


def emptied_message(url: str) -> str:
    return (
        f"the store {without_password(url)} has been emptied, and its items, events and erasures are missing: "
        "run `idfree store restore`, or `idfree store accept` to go on without them"
    )


def _name(models_dir: Path, url: str) -> str:
    if not url.startswith(SQLITE):
        return without_password(url)
    path = Path(url.removeprefix(SQLITE)).resolve()
    return DEFAULT_FILE if path == models_dir.resolve() / DEFAULT_FILE else f"{SQLITE}{path}"


def _read(models_dir: Path) -> _Memo:
    try:
        return _Memo.model_validate_json((models_dir / MEMO_FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return _Memo()
    except ValidationError:
        raise InputError(f"{models_dir / MEMO_FILE} is damaged: delete it, and name the store with --store") from None
