"""`idfree demo`: make a synthetic shop, then train and serve it as any other."""

import argparse
import signal
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from model.errors import InputError

MARKER = "SYNTHETIC.txt"
NOTICE = "This shop is synthetic: `idfree demo` generated its products, pictures, customers and events."
PRODUCTS = range(40, 1201)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, help="keep the shop's files and models here (default: removed on exit)")
    parser.add_argument("--products", type=int, default=300, help="the size of the catalogue (default: %(default)s)")
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", help="the port to listen on; 0 picks a free one (default: 8000)")


def run(arguments: argparse.Namespace) -> None:
    from pydantic import ValidationError

    from service.errors import describe
    from service.server import listen, serve
    from service.settings import Settings

    if arguments.products not in PRODUCTS:
        raise InputError(f"--products should be from {PRODUCTS[0]} to {PRODUCTS[-1]}")
    address = {name: value for name in ("host", "port") if (value := getattr(arguments, name)) is not None}
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stopped either way, it leaves nothing behind.
    with nullcontext(arguments.folder) if arguments.folder else TemporaryDirectory(prefix="idfree-demo-") as place:
        folder = Path(place).resolve()
        try:
            # The store and version are named, so that IDFREE_* variables cannot point the demo at a real shop's.
            settings = Settings(models=folder / "models", store=_store(folder), version=None, **address)
        except ValidationError as error:
            raise InputError(describe(error.errors())) from None
        listen(settings.host, settings.port).close()  # A port in use should not cost a training run to discover.
        train_shop(folder, arguments.products)
        serve(settings, on_ready=partial(_greet, needs_key=settings.api_key is not None))


def train_shop(folder: Path, products: int) -> Path:
    """Write the shop's files into `folder` and train on them. Returns the models folder."""
    from training.demo.shop import write_shop

    if folder.exists() and not (folder / MARKER).exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} holds other things; give --folder a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_text(NOTICE + "\n")
    print(NOTICE, file=sys.stderr)
    interactions, items = write_shop(folder, products)
    models = folder / "models"
    files = [f"--interactions={interactions}", f"--items={items}", f"--models={models}", f"--store={_store(folder)}"]
    # A process of its own, so that the server never holds torch.
    if status := subprocess.run([sys.executable, "-P", "-m", "idfree", "train", *files]).returncode:
        raise SystemExit(status if status > 0 else 1)
    return models


def _store(folder: Path) -> str:
    return f"sqlite:///{folder / 'models' / 'store.sqlite'}"


def _greet(url: str, needs_key: bool) -> None:
    key = '-H "Authorization: Bearer $IDFREE_API_KEY" ' if needs_key else ""
    print(
        f"\nThe synthetic shop is ready. Ctrl-C stops it.\n\n"
        f"  Console  {url}/\n"
        f"  API      {url}/docs\n\n"
        f"  curl {key}'{url}/recommend/customer-001?k=3&details=true'\n",
        flush=True,
    )
