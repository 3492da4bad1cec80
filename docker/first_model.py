"""Train the first version, unless there is one: on DATA/interactions.* and DATA/items.*, or else on the demo shop.

Usage: first_model.py DATA [options of `idfree train`]
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from idfree.cli import main
from idfree.commands.demo import NOTICE
from model.versions import active_version
from training.demo.shop import write_shop


def train_first(data: Path, options: list[str]) -> int:
    if version := active_version(Path(os.environ["IDFREE_MODELS"])):
        print(f"Version {version} is active: nothing to train")
        return 0
    if data.is_dir() and any(data.iterdir()):
        files = [f"--{kind}={path}" for kind in ("interactions", "items") for path in data.glob(f"{kind}.*")]
        if len(files) != len({option.partition("=")[0] for option in files}) or not files:
            print(f"{data} should hold one file named interactions.* and one named items.*", file=sys.stderr)
            return 2
        return main(["train", *files, *options])
    print(NOTICE)
    with TemporaryDirectory() as shop:
        interactions, items = write_shop(Path(shop), 300)
        return main(["train", f"--interactions={interactions}", f"--items={items}", *options])


if __name__ == "__main__":
    sys.exit(train_first(Path(sys.argv[1]), sys.argv[2:]))
