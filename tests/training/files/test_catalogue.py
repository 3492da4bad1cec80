import json
import unicodedata

import polars as pl
import pytest

from model.errors import InputError
from model.items import Item
from training.files.values import numbers, plain_text

SHOPIFY_ROWS = """
tee,Tee,"<p>Soft &amp; <b>light</b></p>
<ul><li>Cotton</li></ul>",Acme,Shirts,true,active,S,'001,shopify,0,deny,20.00,
tee,,,,,,,M,T-M,shopify,3,deny,18.00,
tee,,,,,,,,,,,,,extra.jpg
cap,Cap,,Acme,Hats,true,active,One,C-1,shopify,0,deny,9.00,
cap,,,,,,,,,,,,,extra.jpg
bag,Bag,,Acme,Bags,true,active,One,,shopify,0,continue,30.00,
pin,Pin,,Acme,Pins,true,active,One,P-1,,0,deny,1.00,
new,New,,Acme,Pins,true,draft,One,N-1,shopify,5,deny,1.00,
old,Old,,Acme,Pins,false,active,One,O-1,shopify,5,deny,1.00,
"""
SHOPIFY = (
    "Handle,Title,Body (HTML),Vendor,Type,Published,Status,Option1 Value,Variant SKU,Variant Inventory Tracker,"
    "Variant Inventory Qty,Variant Inventory Policy,Variant Price,Image Src" + SHOPIFY_ROWS
)
NEWER_SHOPIFY = (
    "URL handle,Title,Description,Vendor,Type,Published on online store,Status,Option1 value,SKU,Inventory tracker,"
    "Inventory quantity,Continue selling when out of stock,Price,Product image URL" + SHOPIFY_ROWS
)
ORDERS = """Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Cancelled at,Id
#1,a@example.com,2024-03-25 09:05:00 -0500,1,Tee - S,001,,51
#1,,,1,Bag - One,,,
#2,b@example.com,2024-03-26 09:05:00 -0500,1,Cap,C-1,2024-03-27 09:05:00 -0500,52
"""
WOOCOMMERCE = r"""
ID,Type,SKU,Name,Published,Visibility in catalog,Description,In stock?,Sale price,Regular price,Categories,Parent
11,variation,tee-s,Tee - S,1,visible,,0,,20,,tee
10,variable,tee,Tee,1,visible,Soft\nLight,0,,,"Clothing > Shirts, Odds\, ends",
12,variation,,Tee - M,1,visible,,1,15,20,,id:10
20,variable,,Cap,1,visible,,1,,,Hats,
21,variation,cap-s,Cap - S,1,visible,,0,,9,,id:20
30,simple,pin,Pin,1,hidden,,1,,1,,
40,simple,bag,Bag,-1,visible,,1,,1,,
50,simple,mug,Mug,1,visible,,backorder,,1,,
"""


@pytest.mark.parametrize("export", [SHOPIFY, NEWER_SHOPIFY], ids=["older", "newer"])
def test_shopify_variants_become_products_that_orders_join(read, export):
    tables, summary = read(ORDERS, export)
    tee = tables.items[0]
    assert (tee.id, tee.text(), tee.aliases) == ("tee", "Tee. Acme. Shirts. Soft & light Cotton", ["001", "T-M"])
    assert tee.attributes["price"] == 18
    assert [item.id for item in tables.items if item.available] == ["tee", "bag", "pin"]
    assert (tables.source_rows, tables.item_rows_read) == ([0, 3, 5, 6, 7, 8], 9)
    assert summary.files["items"].count("merged") == 3
    assert tables.interactions.select("user_id", "item_id", "event_type").rows() == [
        ("a@example.com", "tee", "purchase"),
        ("a@example.com", "bag", "purchase"),
        ("b@example.com", "cap", "return"),
    ]


def test_shopify_variants_can_be_items_in_a_group(read):
    tables, _ = read(items=SHOPIFY, columns={"item_id": "Variant SKU"})
    assert [(item.id, item.title, item.group_id, item.available) for item in tables.items[:2]] == [
        ("001", "Tee", "tee", False),
        ("T-M", "Tee", "tee", True),
    ]


def test_woocommerce_variations_join_their_parent(read):
    tables, _ = read("customer_id,product_id\n1,10\n1,12\n1,tee-s\n", WOOCOMMERCE)
    tee = tables.items[0]
    assert (tee.title, tee.description, tee.categories) == ("Tee", "Soft Light", ["Clothing > Shirts", "Odds, ends"])
    assert (tee.attributes["price"], sorted(tee.aliases)) == (15, ["11", "12", "tee", "tee-s"])
    assert {item.id: item.available for item in tables.items} == {"10": 1, "20": 0, "30": 0, "40": 0, "50": 1}
    assert tables.interactions["item_id"].to_list() == ["10"] * 3
    assert tables.source_rows == [1, 3, 5, 6, 7]


def test_woocommerce_by_sku_keeps_products_without_one(read):
    tables, _ = read("customer_id,sku\n1,tee-s\n1,cap-s\n1,mug\n", WOOCOMMERCE)
    assert tables.interactions["item_id"].to_list() == ["tee", "20", "mug"]


def test_a_sku_of_two_products_is_no_alias(read, found):
    tables, summary = read(items="id,sku\n1,x\n2,x\n3,1\n4,y\n")
    assert [item.aliases for item in tables.items] == [[], [], [], ["y"]]
    assert found(summary, "kept", "no alias") == [2, 3, 4]


def test_merchant_feed(read):
    feed = "id\ttitle\tavailability\tprice\tsale_price\titem_group_id\tproduct_type\tgoogle_product_category\n"
    tables, _ = read(
        items=feed + "a\tA\tin stock\t4.50 USD\t\tg\tHome>Mugs\t59\nb\tB\tout_of_stock\t9.00 ILS\t8 ILS\t\t\t59\n"
    )
    assert [(i.available, i.attributes["price"], i.group_id, i.categories) for i in tables.items] == [
        (True, 4.5, "g", ["Home > Mugs"]),
        (False, 8, None, []),
    ]


def test_amazon_metadata_and_reviews(read):
    meta = [
        {"parent_asin": "P1", "title": "[REC]", "description": ["One.", "Two."], "price": 2.5, "details": {"a": "b"}},
        {"parent_asin": "P2", "description": [], "features": ["Tough"], "price": "\u2014", "categories": [["A", "B"]]},
    ]
    review = {
        "rating": 5.0,
        "asin": "C1",
        "parent_asin": "P1",
        "user_id": "u",
        "timestamp": 1711375500000,
        "images": [],
    }
    tables, _ = read(json.dumps(review), "\n".join([json.dumps(meta[0]), repr(meta[1])]))
    assert tables.items == [
        Item("P1", "[REC]", "One. Two.", attributes={"price": 2.5, "details": {"a": "b"}}),
        Item("P2", "", "Tough", ["A", "B"], attributes={"features": ["Tough"]}),
    ]
    assert tables.interactions.rows() == [("u", "P1", 1711375500, None, 5, None)]


def test_a_row_for_each_property(read):
    tables, _ = read(
        items="timestamp,itemid,property,value\n9,1,available,0\n5,1,available,1\n5,1,categoryid,7\n5,2,88,n1\n"
    )
    assert [(item.id, item.available, item.categories) for item in tables.items] == [
        ("1", False, ["7"]),
        ("2", True, []),
    ]


def test_attributes_have_plain_names_and_types(read, found):
    text = "item_id;Price;Release Year;zip;code;size;organic;type;genres\n1;1.234,50 €;1995;10115;007;S;TRUE;film;A|B\n"
    tables, summary = read(items=text + "2;ask;n/a;;8;10;false;;\n3;9,5;2001;;;M;;;\n")
    first = {"price": 1234.5, "release_year": 1995, "zip": "10115", "code": "007", "size": "S", "organic": True}
    assert tables.items[0].attributes == first | {"type": "film"}
    assert tables.items[0].categories == ["A", "B"]
    assert tables.items[1].attributes == {"code": "8", "size": "10", "organic": False}
    assert found(summary, "kept", "no number") == [3]


def test_only_a_plain_no_withdraws_an_item(read, found):
    tables, summary = read(items="id,available,published\n1,FALSCH,1999\n2,,0\n3,maybe,2001\n4,0,2001\n")
    assert [item.available for item in tables.items] == [False, True, True, False]
    assert found(summary, "kept", "neither yes nor no") == [4]


def test_repeated_ids_are_merged_and_reported(read, found):
    tables, summary = read(items="id,title,brand\n1,First,\n2,Other,\n1,Second,Acme\n")
    assert (tables.items[0].text(), found(summary, "merged", "repeated")) == ("First. Acme", [4])


def test_the_user_chooses_the_text(read):
    items = "id,Name,Fabric Type,description\n1,Tee,linen,Long\n2,,,Only this\n"
    tables, summary = read(items=items, text=("fabric type", "Name"))
    assert (tables.items[0].text(tables.text_fields), summary.items_without_text) == ("linen. Tee", 1)
    with pytest.raises(InputError, match="--text 'colour': no such column"):
        read(items=items, text=("colour",))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["4.50 USD", "$1,299.00", "1,299", "-3", "1e3", ".5"], [4.5, 1299, 1299, -3, 1000, 0.5]),
        (["4,50 €", "1.299", "1\xa0299,5", "12,-", "2,125"], [4.5, 1299, 1299.5, 12, 2.125]),
        (["1'299.50", "\uff11\uff12", "NaN", "inf", "#REF!", "about 3", "1,2,3"], [1299.5, 12, *[None] * 5]),
    ],
)
def test_numbers(cells, expected):
    assert numbers(pl.Series(cells)).to_list() == expected


def test_a_decimal_mark_that_nothing_shows_is_pointed_out(read):
    tables, summary = read(items="id;price\n1;1.299\n")
    assert tables.items[0].attributes["price"] == 1299
    assert "'1.299' was read as 1299" in str(summary)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('<style>p {}</style><p class="a">One</p><p>T<em>w</em>o<br/>3</p><!-- x -->', "One Two 3"),
        ("a < b and c > d <Untitled> R&D&notes", "a < b and c > d <Untitled> R&D&notes"),
        ("&lt;3&nbsp;&#233;", "<3 é"),
        ("\x1b[31mred\x1b[0m\0\t \xa0tea", "red tea"),
        (unicodedata.normalize("NFD", "Café"), "Café"),
    ],
)
def test_plain_text(cell, expected):
    assert plain_text(pl.Series([cell])).to_list() == [expected]


@pytest.mark.parametrize("cell", ["2024-03-25", "25/03/2024", "3/25/24", "25.03.2024", "March 25, 2024", "45376"])
def test_dates_in_attributes_become_iso(read, cell):
    tables, _ = read(items=f"id;added\n1;{cell}\n2;\n")
    assert [item.attributes for item in tables.items] == [{"added": "2024-03-25"}, {}]


def test_attributes_that_only_look_like_dates_stay_text(read):
    tables, summary = read(items="id,added,size\n1,01/02/2024,36/38/40\n")
    assert tables.items[0].attributes == {"added": "01/02/2024", "size": "36/38/40"}
    assert "--dates" in str(summary)


def test_a_sale_price_counts_only_during_the_sale(read):
    periods = ["", "2001-01-01/2099-01-01", "2001-01-01/2002-01-01", "2098-01-01/2099-01-01"]
    rows = "".join(f"{number},9,5,{period}\n" for number, period in enumerate(periods))
    tables, _ = read(items="id,price,sale_price,sale_price_effective_date\n" + rows)
    assert [item.attributes["price"] for item in tables.items] == [5, 5, 9, 9]


def test_a_databases_null_is_no_group(read):
    assert [item.group_id for item in read(items="id,group_id\n1,NULL\n2,\\N\n3,0\n")[0].items] == [None, None, "0"]
