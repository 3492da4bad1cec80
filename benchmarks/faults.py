"""Break a running service 200 times under load, and audit every acknowledged write: python -m benchmarks.faults"""

import argparse
import sys
import time
import traceback
from collections import Counter
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from benchmarks.datasets import print_table
from model.versions import publish
from tests.faults.faults import TRAINING_FAULTS, kill_encoder, serving_faults
from tests.faults.rig import running_rig
from tests.shop import make_shop
from tests.stores import BACK_ENDS
from training.config import Config
from training.dataset import Tables
from training.features import encode_content
from training.pipeline import train

COUNTS = ("acknowledged", "unanswered", "reads", "degraded reads")
VIOLATIONS = ("lost", "partial", "disagreed", "revived", "wrong answer")


def train_shop(models: Path, encoders: bool) -> Path:
    shop, config = make_shop(), Config()
    if encoders:
        size = len(shop.items)
        tables = Tables(shop.interactions, shop.items, [None] * size, list(range(size)), size, shop.text_fields)
        shop = replace(shop, content=encode_content(tables, {}, config, "cpu"))
    publish(train(shop, config), models)
    return models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100, help="on each store")
    parser.add_argument("--store", choices=BACK_ENDS, help="only this one")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--no-encoder", action="store_true", help="precomputed features: quicker, with no encoder to kill"
    )
    arguments = parser.parse_args()
    rows, violations, struck, seconds = [], [], Counter[str](), Counter[str]()
    with TemporaryDirectory() as scratch:
        trained = train_shop(Path(scratch, "trained"), not arguments.no_encoder)
        for back_end in [arguments.store] if arguments.store else BACK_ENDS:
            with running_rig(back_end, trained, Path(scratch, back_end), arguments.seed) as rig:
                kinds = serving_faults(back_end) + TRAINING_FAULTS + [kill_encoder] * (not arguments.no_encoder)
                faults = list(islice(cycle(kinds), arguments.faults))
                rig.chance.shuffle(faults)
                for fault in tqdm(faults, desc=back_end, unit="fault"):
                    started = time.monotonic()
                    try:
                        fault(rig)
                    except AssertionError:
                        rig.ledger.violated("wrong answer", traceback.format_exc())
                    rig.audit()
                    struck[fault.__name__] += 1
                    seconds[fault.__name__] += round(time.monotonic() - started)
                rig.audit(everything=True)
            counts = (rig.ledger.counts[name] for name in (*COUNTS, *VIOLATIONS))
            rows.append((back_end, len(faults), *counts, f"{rig.ledger.slowest_refusal:.1f}"))
            violations += rig.ledger.violations
    print_table(("store", "faults", *COUNTS, *VIOLATIONS, "slowest 503, s"), rows)
    print_table(("fault", "times", "seconds"), [(name, struck[name], seconds[name]) for name in sorted(struck)])
    if violations:
        sys.exit("\n".join(violations))


if __name__ == "__main__":
    main()
