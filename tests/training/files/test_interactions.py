import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from model.errors import InputError

MOMENT = datetime(2024, 3, 25, 14, 5, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2024, 3, 25, tzinfo=UTC).timestamp()


def dated(*cells):
    return "user_id,item_id,timestamp\n" + "".join(f'u,i,"{cell}"\n' for cell in cells)


SPELLED = {
    **dict.fromkeys(["1711375500", "1711375500000", "1711375500000000", "1.7113755E+09", "1,711,375,500"], MOMENT),
    **dict.fromkeys(["2024-03-25T14:05:00Z", "2024-03-25 14:05", "2024-03-25 09:05:00 -0500"], MOMENT),
    **dict.fromkeys(["2024-03-25T19:35:00+05:30", "2024-03-25 15:05:00+01", "2024-03-25 14:05:00 UTC"], MOMENT),
    **dict.fromkeys(["25/03/2024 14:05", "3/25/2024 2:05 PM", "3/25/24 2:05:00\u202fpm", "25.03.2024 14:05"], MOMENT),
    **dict.fromkeys(["Mon, 25 Mar 2024 14:05:00 GMT", "March 25th, 2024 at 2:05 pm", "20240325T140500Z"], MOMENT),
    **dict.fromkeys(["2024-03-25", "2024/3/25", "25-Mar-24", "25/03/24", "20240325", "45376"], MIDNIGHT),
    **dict.fromkeys(["2024年3月25日", "3/25/2024 12:00 AM", "25 March 2024", "03-25-2024"], MIDNIGHT),
    "20240325140500": MOMENT,
    "2024-03-25T14:05:00.250+00:00": MOMENT + 0.25,
    "3/25/2024 12:00 PM": MIDNIGHT + 12 * 3600,
    "7": 7,
}


@pytest.mark.parametrize("cell", SPELLED)
def test_timestamps(read, cell):
    assert read(dated(cell))[0].interactions["timestamp"].to_list() == [SPELLED[cell]]


@pytest.mark.parametrize("pattern", ["%Y-%m-%dT%H:%M:%S%z", "%d/%m/%Y %H:%M:%S %z", "%m/%d/%y %I:%M:%S %p %z"])
def test_random_times_are_read_back(read, pattern):
    rng = random.Random(0)
    seconds = [rng.randrange(10**9, 2 * 10**9) for _ in range(300)]
    moments = [
        datetime.fromtimestamp(each, timezone(timedelta(minutes=rng.randrange(-48, 48) * 15))) for each in seconds
    ]
    assert read(dated(*(each.strftime(pattern) for each in moments)))[0].interactions["timestamp"].to_list() == seconds


def test_one_date_settles_the_order_for_all(read):
    assert read(dated("01/03/2024", "25/03/2024"))[0].interactions["timestamp"][0] == MIDNIGHT - 24 * 86400
    assert read(dated("03/01/2024", "03/25/2024"))[0].interactions["timestamp"][0] == MIDNIGHT - 24 * 86400


def test_dates_that_cannot_tell_are_refused_until_the_user_says(read):
    with pytest.raises(InputError, match=r"'03/01/2024' on line 3 could be.*--dates"):
        read(dated("01/01/2024", "03/01/2024 10:00"))
    with pytest.raises(InputError, match=r"day first in '25/03/2024' on line 2 and the month first in .* line 3"):
        read(dated("25/03/2024", "03/25/2024"))
    assert read(dated("03/01/2024"), dates="month-first")[0].interactions["timestamp"][0] == MIDNIGHT - 24 * 86400


@pytest.mark.parametrize(
    "cell", ["NaN", "inf", "-5", "0", "99999999999", "soon", "2024-02-30", "0000-00-00 00:00:00", "2024-03-25 25:00"]
)
def test_an_absurd_time_is_skipped_by_line_and_many_refuse_the_file(read, found, cell):
    tables, summary = read(dated(MOMENT, cell, MOMENT, ""))
    assert tables.interactions["timestamp"].to_list() == [MOMENT, MOMENT, None]
    assert (found(summary, "skipped", "timestamp"), found(summary, "kept", "no timestamp")) == ([3], [5])
    with pytest.raises(InputError, match=r"2 of 7 rows.*lines 2, 3.*--column timestamp="):
        read(dated(cell, cell, *[MOMENT] * 5))


def test_a_date_and_a_time_in_two_columns(read):
    assert read("user,item,Time,Date\nu,i,14:05,2024-03-25\n")[0].interactions["timestamp"][0] == MOMENT


def test_an_unused_date_column_is_pointed_out_and_can_be_chosen(read):
    text = "user_id,item_id,shipped_date\nu,i,2024-03-25\n"
    assert "not used as the time: 'shipped_date'" in str(read(text)[1])
    assert read(text, columns={"timestamp": "Shipped Date"})[0].interactions["timestamp"][0] == MIDNIGHT
    assert read(dated("soon"), columns={"timestamp": ""})[0].interactions["timestamp"][0] is None


def test_splits_event_types_and_ratings_are_normalised(read, found):
    text = "userID\titemID\tx_label\tevent\trating\n"
    text += "1\t1\t0\tView\t4 stars\n1\t2\t1\tAddToCart\tgood\n1\t1\tTest\tpoke\tNaN\n"
    tables, summary = read(text + "1\t4\tlater\tview\t1\n")
    assert [row[3:] for row in tables.interactions.rows()] == [
        ("view", 4, "train"),
        ("addtocart", None, "valid"),
        ("poke", None, "test"),
    ]
    assert summary.unknown_event_types == ["poke"]
    assert (found(summary, "kept", "rating"), found(summary, "skipped", "split")) == ([3], [5])


def test_order_lines_are_purchases_and_returns(read, found):
    text = "InvoiceNo,StockCode,Quantity,InvoiceDate,CustomerID\n"
    text += "1,A,6,3/25/2024 14:05,9\nC2,A,-1,3/26/2024,9\n3,B,1,3/26/2024,\n"
    tables, summary = read(text)
    assert tables.interactions["event_type"].to_list() == ["purchase", "return"]
    assert (summary.interactions, found(summary, "skipped", "no user id")) == (3, [4])


def test_guests_are_not_one_customer(read):
    text = "customer_id,billing_email,product_id\n0,a@example.com,1\n0,b@example.com,1\n7,c@example.com,1\n"
    assert read(text)[0].interactions["user_id"].to_list() == ["a@example.com", "b@example.com", "7"]


def test_items_outside_the_catalogue_are_kept_and_counted(read, found):
    tables, summary = read("user_id,item_id\nu,a\nu,gone\nu,a\n", "item_id\na\nb\n")
    assert tables.interactions["item_id"].to_list() == ["a", "gone", "a"]
    assert [item.id for item in tables.items] == ["a", "b"]
    assert (summary.interactions_outside_catalogue, found(summary, "kept", "not in the catalogue")) == (1, [3])


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        ("1{}", "001{}", "leading zeros"),
        ("sku-{}", "SKU-{}", "letter case"),
        ("gid://shop/Product/1{}", "1{}", "prefix"),
        ("9.7{}E+12", "97{}0000000001", "rounded"),
        ("x{}y", "a{}b", "different kinds"),
    ],
)
def test_files_that_do_not_join_are_refused_with_the_likely_cause(read, ours, theirs, cause):
    log = "user_id,item_id\nu,shared\n" + "".join(f"u,{ours.format(number)}\n" for number in range(5))
    with pytest.raises(InputError, match=f"(?s)only 1 of 6 .*{cause}") as refusal:
        read(log, "item_id\nshared\n" + "".join(f"{theirs.format(number)}\n" for number in range(5)))
    assert ours.format(0) in str(refusal.value) and theirs.format(0) in str(refusal.value)


def test_the_id_that_joins_wins_then_the_stated_order(read):
    items = "SKU,ID,ASIN\ns,1,B01\n"
    assert read(items=items)[0].items[0].id == "1"
    tables, summary = read("user,product\nu,B01\n", items)
    assert tables.items[0].id == "B01"
    assert "the item id is 'ASIN', not 'ID', 'SKU'" in str(summary)
    assert read(items=items, known_ids=["s"])[0].items[0].id == "s"
    assert read("user,product_id,sku\nu,9,s\n", known_ids=["s"])[0].items[0].id == "s"
    assert read("user,item\nu,s\n", items, columns={"item_id": "sku"})[0].items[0].id == "s"
    with pytest.raises(InputError, match=r"--column item_id=EAN: no such column.*'SKU', 'ID'"):
        read(items=items, columns={"item_id": "EAN"})
