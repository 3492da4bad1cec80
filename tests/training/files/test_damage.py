import random

import orjson
import pytest

from model.errors import InputError

LOG = "user,item,time,event,rating,split\nu,1,3/25/2024 2:05 PM,view,4.5,train\nv,s,1711375500,buy,3,test\n"
ITEMS = {
    "plain": 'id,title,genres,price,available,sku,added,image\n1,"A, b",x|y,4.5,1,s,25/03/2024,a.jpg\n2,C,,,0,,,\n',
    "shopify": "Handle,Title,Variant SKU,Variant Price,Variant Inventory Qty,Tags\n1,A,s,2,0,x\n1,,t,3,1,\n2,B,,1,1,\n",
    "woocommerce": "ID,Type,SKU,Name,In stock?,Parent\n1,variable,p,A,1,\n2,variation,s,B,1,p\n3,simple,,C,0,\n",
    "json": '{"asin": "1", "title": "A", "categories": [["x"]], "images": [{"url": "a"}]}\n{"asin": "s"}\n',
}
PIECES = [*',;\t"\n\0[]{}:^$*', "", "", "::", "1e999", "-1", "é", "NaN", "\\ud800", "9" * 30]


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        text = text[:start] + rng.choice(PIECES) + text[start + rng.choice([0, 0, 1, 3, 10, 999]) :]
    return text


@pytest.mark.parametrize("kind", ITEMS)
def test_a_damaged_file_is_refused_or_every_row_is_accounted_for(read, kind, rounds=25):
    rng = random.Random(kind)
    for round in range(rounds):
        files = (damaged(LOG, rng), ITEMS[kind]) if round % 3 == 0 else (LOG, damaged(ITEMS[kind], rng))
        try:
            tables, summary = read(*files)
        except InputError:
            continue
        log, items = summary.files.values()
        assert log.rows == len(tables.interactions) + log.count("skipped"), files
        assert items.rows == len(tables.items) + items.count("merged") + items.count("skipped"), files
        assert len({item.id for item in tables.items}) == len(tables.items) == len(tables.images), files
        assert orjson.dumps(tables.items) and str(summary)
