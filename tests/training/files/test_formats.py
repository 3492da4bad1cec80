import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime

import polars as pl
import pytest
import xlsxwriter

from model.errors import InputError
from training.files import delimited

PLAIN = "user_id,item_id,rating,timestamp\nZoë,007,4.5,1700000000\nNA,null,3,1700000060\n"
ROWS = [("Zoë", "007", 1700000000.0, None, 4.5, None), ("NA", "null", 1700000060.0, None, 3.0, None)]
CELLS = [line.split(",") for line in PLAIN.splitlines()]
RECORDS = [
    {"user_id": "Zoë", "item_id": "007", "rating": 4.5, "timestamp": 1700000000},
    {"timestamp": 1700000060.0, "user_id": "NA", "item_id": "null", "rating": 3},
]
BODY = PLAIN.split("\n", 1)[1]


def parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


SAVED = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "spaces": PLAIN.replace(",", " "),
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace("4.5", "4,5"),
    "quoted decimal comma": PLAIN.replace("4.5", '"4,5"'),
    "double colons": BODY.replace(",", "::"),
    "double colons with a header": PLAIN.replace(",", "::"),
    "u.data": BODY.replace(",", "\t"),
    "atomic": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n" + BODY.replace(",", "\t"),
    "other spellings": "User-ID,movieId,RATING ,Created At\n" + BODY,
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.strip(),
    "blank rows": "\n" + PLAIN.replace("\n", "\n\n   \n,,,\n"),
    "title": "Product rating export, by user\n\nDate,2024-01-01\n" + PLAIN,
    "group names": "Customer,Product,,\n" + PLAIN,
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "padded": PLAIN.replace(",", " , ").replace("\n", "\xa0\n"),
    "quoted": "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in CELLS),
    "quoted and padded": "".join(" , ".join(f'"{cell}"' for cell in row) + "\n" for row in CELLS),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators below the header": PLAIN[: -len(BODY)] + BODY.replace("\n", ",,\n"),
    "totals": PLAIN + "Total,2,7.5,\n",
    "units": PLAIN.replace("\n", "\n-,-,-,s\n", 1),
    "code fence": f"```csv\n{PLAIN}```\n",
    "two exports joined": PLAIN.replace("NA,", "user_id,item_id,rating,timestamp\nNA,"),
    "guarded ids": PLAIN.replace("007", "'007"),
    "formula ids": PLAIN.replace("007", '"=""007"""'),
    "gzip": gzip.compress(PLAIN.encode()),
    "json lines": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "json lines with blanks": "\r\n\r\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"),
    "json lines with commas": "".join(json.dumps(record) + ",\n" for record in RECORDS),
    "json array": json.dumps(RECORDS, indent=1),
    "parquet": parquet(pl.DataFrame(RECORDS)),
    "parquet gzip": gzip.compress(parquet(pl.DataFrame(RECORDS))),
    "parquet datetimes": parquet(
        pl.DataFrame(RECORDS).with_columns(
            pl.from_epoch(pl.col("timestamp").cast(pl.Int64)).dt.convert_time_zone("Asia/Kolkata")
        )
    ),
    "xlsx": workbook(
        Notes=[["Exported by the shop"]],
        First=[["Ratings"], [], CELLS[0], ["Zoë", "007", 4.5, datetime(2023, 11, 14, 22, 13, 20)]],
        Second=[CELLS[0], ["NA", "null", 3, 1700000060]],
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(read, name):
    tables, summary = read(SAVED[name])
    assert tables.interactions.rows() == ROWS
    assert (summary.interactions, summary.users, summary.items) == (2, 2, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (b"\xef\xbb\xbf\n", "is empty"),
        ("user_id,item_id\n", "no rows"),
        ("user_id,item_id\n,1\n,2\n", "no user id .lines 2, 3"),
        ("who,item_id\n1,2\n", "no user_id column among 'who', 'item_id'.*--column user_id=NAME"),
        ("who;what\n1;2\n", "among 'who', 'what'"),
        ("1,2\n3,4\n", "without a header"),
        (PLAIN.encode("cp1252"), "--encoding interactions=cp1252"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "cut short"),
        (SAVED["parquet"][:-20], "as Parquet"),
        (SAVED["xlsx"][:200], "spreadsheet"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not UTF-8"),
        ("<html><body>Sign in</body></html>", "web page"),
        ('[{"user_id": 1', "not valid JSON"),
        ("[]", "no user_id column"),
        ('{"a": 1}\n', "no user_id column"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=f"interactions.csv: .*{message}"):
        read(content)


def test_a_missing_file_or_a_folder_is_named(read, tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: cannot read the items file: No such file"):
        read(items=tmp_path / "gone.csv")
    with pytest.raises(InputError, match="Is a directory"):
        read(tmp_path)


def test_each_file_can_have_its_own_encoding(read):
    tables, _ = read(PLAIN, "id;name\n007;Café\n".encode("cp1252"), encodings={"items": "cp1252"})
    assert (tables.interactions["user_id"][0], tables.items[0].title) == ("Zoë", "Café")


def test_columns_can_go_by_number(read):
    tables, _ = read("a,u1\nb,u2\n", columns={"user_id": "2", "item_id": "1"})
    assert tables.interactions.select("user_id", "item_id").rows() == [("u1", "a"), ("u2", "b")]


def test_a_numbered_catalogue_needs_no_header(read):
    tables, _ = read(items="1|Up, up (1995)|01-Jan-1995||0\n2|Down (1996)|01-Jan-1996||1\n")
    assert [(item.id, item.text()) for item in tables.items] == [("1", "Up, up (1995)"), ("2", "Down (1996)")]


def test_stray_quotation_marks_swallow_no_row(read):
    titles = ['27" screen', '"Weird', "plain", '"Best" mug', '32" screen']
    tables, _ = read(items="id\ttitle\n" + "".join(f"{n}\t{title}\n" for n, title in enumerate(titles)))
    assert [item.title for item in tables.items] == titles


def test_line_numbers_count_the_lines_inside_cells(read, found):
    tables, summary = read(items='id,title\n1,"two\nlines"\n\n2,too,wide\n,no id\n3,last\n')
    assert (found(summary, "skipped", "more cells"), found(summary, "skipped", "no item id")) == ([5], [6])
    assert (tables.source_rows, tables.item_rows_read) == ([0, 3], 4)


def test_json_lines_keep_late_keys_and_report_broken_lines(read, found):
    lines = ['{"user_id": 1, "item_id": 12345678901234567890}'] * 200
    late = '{"user_id": "b", "item_id": 2, "ts": 1700000000, "extra": {"a": [1]}}'
    tables, _ = read("\n".join([*lines, late]))
    assert tables.interactions.row(0)[:3] == ("1", "12345678901234567890", None)
    assert tables.interactions.row(-1)[:3] == ("b", "2", 1700000000)
    _, summary = read("\n".join([*lines, late[:30], late]))
    assert (found(summary, "skipped", "JSON"), summary.interactions_kept) == ([201], 201)


def test_json_lines_below_a_comment(read, found):
    tables, summary = read("// exported today\n" + SAVED["json lines"])
    assert (tables.interactions.rows(), found(summary, "skipped", "JSON")) == (ROWS, [1])


def test_numeric_ids_in_typed_files_are_whole(read):
    moment = datetime(2010, 12, 1, 8, 26)
    sheet = [["CustomerID", "StockCode", "InvoiceDate"], [17850.0, 9780306406157, moment], [13047, "85123A", moment]]
    seconds = moment.replace(tzinfo=UTC).timestamp()
    rows = [row[:3] for row in read(workbook(Sheet=sheet))[0].interactions.rows()]
    assert rows == [("17850", "9780306406157", seconds), ("13047", "85123A", seconds)]
    frame = pl.DataFrame({"user_id": [1.0, float("nan"), 2.0], "item_id": [5, 6, 7]})
    for content in (parquet(frame), frame.fill_nan(None).write_csv()):
        assert read(content)[0].interactions["user_id"].to_list() == ["1", "2"]


def test_one_workbook_can_hold_both_tables(read):
    book = workbook(Items=[["id", "title", "price"], ["007", "Mug", 2.125]], Events=CELLS)
    tables, _ = read(book, book)
    assert (tables.interactions.rows(), tables.items[0].attributes) == (ROWS, {"price": 2.125})


@pytest.mark.parametrize("seed", range(6))
def test_whatever_the_csv_module_writes_is_read_back_across_blocks(read, found, monkeypatch, seed):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 150)
    rng = random.Random(seed)
    alphabet = 'ab,;"|é' + "\n" * (seed % 2)
    rows = [[f"u{''.join(rng.choices(alphabet, k=rng.randrange(5)))}.", f"i{number}"] for number in range(60)]
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting)
    writer.writerows([["user_id", "item_id"], *rows, ["", "last"]])
    tables, summary = read(text.getvalue())
    assert tables.interactions.select("user_id", "item_id").rows() == list(map(tuple, rows))
    assert found(summary, "skipped", "no user id") == [text.getvalue().count("\n")]


@pytest.mark.parametrize("row", ['"1";"A \\"b\\"; c"', '1;"A \\"b\\"; c"', '"1";"A "b"; c"'])
def test_quotes_that_are_escaped_otherwise_or_not_at_all(read, found, row):
    tables, summary = read(items=f'"ISBN";"Book-Title"\n{row}\n')
    assert (tables.items[0].id, tables.items[0].title) == ("1", 'A "b"; c')
    assert found(summary, "kept", "quotation marks") == [2]


def test_a_row_shifted_into_its_empty_last_cell_is_not_misread(read, found):
    _, summary = read(items="id,title,brand,image\n1,Tee,Acme,\n2,Cap, blue,Acme,\n3,Bag,Acme,\n")
    assert found(summary, "skipped", "more cells") == [3]
