import csv

import polars as pl
import pytest

from model.errors import InputError
from training.files.read import read_user_ids
from training.files.write import write_table

IDS = ["=1+1", "+1", "-cmd", "@SUM(A1)", "007", 'a,"b"', "a;=1+1", "NA"]


def test_csv_cannot_run_as_a_formula_and_reads_back(tmp_path):
    write_table(pl.DataFrame({"user_id": [*IDS, "\t=1", " =2", "-7"], "score": -1.5}), path := tmp_path / "out.csv")
    rows = list(csv.reader(path.read_text().splitlines()))[1:]
    assert [row[0] for row in rows] == [
        "'=1+1",
        "'+1",
        "'-cmd",
        "'@SUM(A1)",
        "007",
        'a,"b"',
        "a;'=1+1",
        "NA",
        "'\t=1",
        "' =2",
        "-7",
    ]
    assert {row[1] for row in rows} == {"-1.5"}
    assert read_user_ids(path)[:6] == IDS[:6]


def test_parquet_is_exact_and_a_bad_path_is_refused(tmp_path):
    frame = pl.DataFrame({"user_id": IDS})
    write_table(frame.lazy(), tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").equals(frame)
    for name in ("out.xlsx", "gone/out.csv"):
        with pytest.raises(InputError, match=name):
            write_table(frame, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["out.parquet"]


@pytest.mark.parametrize("text", ["007\nb c\n007\n", "\ufeffuser_id\r\n007\r\nb c", "n,Customer ID\n1,007\n2,b c\n"])
def test_user_ids_come_from_a_list_or_a_table(tmp_path, text):
    (path := tmp_path / "users.txt").write_bytes(text.encode())
    assert read_user_ids(path) == ["007", "b c"]
