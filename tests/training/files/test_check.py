import json
import subprocess
import sys

import pytest

from idfree.cli import main

EXPORTED = [
    ("shopify-products.csv", 104, 0, 25),
    ("woocommerce-products.csv", 24, 0, 15),
    ("merchant-feed.tsv", 3, 0, 3),
    ("amazon-2023-meta.jsonl", 4, 0, 4),
    ("personalize-items.csv", 9742, 0, 9742),
    ("personalize-interactions.csv", 5000, 60, 402),
    ("recbole.item", 1682, 0, 1682),
    ("recbole.inter", 5000, 338, 1061),
    ("movies.dat", 3096, 0, 3096),
    ("ratings.dat", 10000, 3794, 3096),
    ("bookcrossing-ratings.csv", 10000, 941, 9339),
]


@pytest.mark.parametrize(("name", "rows", "users", "items"), EXPORTED)
def test_real_exports_need_no_option(data_dir, capsys, name, rows, users, items):
    kind = "interactions" if users else "items"
    assert main(["check", "--json", f"--{kind}", str(data_dir / "as-exported" / name)]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["files"][kind]["rows"], summary["users"], summary["items"]) == (rows, users, items)
    assert summary["interactions"] == summary["interactions_kept"] == (rows if users else 0)


def test_check_prints_the_summary_and_never_imports_torch(tmp_path):
    (path := tmp_path / "log.csv").write_text("Customer ID,SKU,event\n1,a,\x1b[2J\n,b,view\n")
    command = [sys.executable, "-X", "importtime", "-m", "idfree", "check", "--interactions", path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "user_id <- 'Customer ID'" in done.stdout and "1 skipped: no user id (line 3)" in done.stdout
    assert "\x1b" not in done.stdout
    assert "polars" in done.stderr and "| torch" not in done.stderr and " torch\n" not in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "name a file"),
        (["--items", "gone.csv"], "No such file"),
        (["--column", "SKU"], "ROLE=NAME"),
        (["--column", "colour=x"], "no such role"),
        (["--encoding", "klingon"], "no such encoding"),
        (["--encoding", "both=cp1252"], "items=NAME"),
    ],
)
def test_wrong_usage_exits_2(capsys, options, message):
    assert main(["check", *options]) == 2
    assert message in capsys.readouterr().err
