"""Schemathesis on the service's own OpenAPI document, on each store: python -m benchmarks.fuzzing

It fails on any 5xx, and on any answer that the document does not describe.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.datasets import BUILD, print_table
from idfree.commands.demo import train_shop
from model.versions import active_version
from tests.running_service import RunningService
from tests.schema_fuzzing import fuzz
from tests.stores import BACK_ENDS, store_url


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000, help="at least this many in all (default: %(default)s)")
    cases, shop, rows = parser.parse_args().cases, BUILD / "demo-shop", []
    if not active_version(shop / "models"):
        train_shop(shop, 300)
    for seed, back_end in enumerate(BACK_ENDS):
        with tempfile.TemporaryDirectory() as name, store_url(back_end, Path(name)) as store:
            models = shutil.copytree(shop / "models", Path(name, "models"), ignore=shutil.ignore_patterns("store.*"))
            with RunningService(models, store, workers=2) as service:
                examples = cases // (20 * len(BACK_ENDS)) + 1
                rows.append([back_end, *fuzz(service, Path(name), "customer-001", "sku-001", examples, seed)])
    print_table(["Store", "Requests", "5xx"], rows)


if __name__ == "__main__":
    main()
