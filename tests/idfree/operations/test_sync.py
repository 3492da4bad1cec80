import numpy as np
import polars as pl
import pytest
from PIL import Image

from model.changes import ItemDeletion
from model.encoders import ENCODERS
from tests.stores import all_writes, item_write


@pytest.fixture
def catalogue(shop_dataset):
    rows = [(item.id, item.title, item.categories[0], *item.attributes.values()) for item in shop_dataset.items]
    return pl.DataFrame(rows, ["item_id", "title", "categories", "price", "colour"], orient="row")


@pytest.fixture
def sync(shop, tmp_path):
    def sync(frame, *options, status=0):
        frame.write_csv(tmp_path / "items.csv")
        return shop.run("sync", "--items", tmp_path / "items.csv", *options, status=status)

    return sync


def test_only_what_differs_is_written(shop, sync, catalogue, shop_dataset, tmp_path):
    assert "0 added, 0 changed, 240 unchanged" in sync(catalogue)
    catalogue[5, "price"] = 1
    longer = pl.concat([catalogue, catalogue[0].with_columns(item_id=pl.lit("new"))])
    assert "--features" in sync(longer, status=2)
    features = []
    for name, matrix in shop_dataset.content.features.items():
        np.save(tmp_path / f"{name}.npy", matrix[[*range(7), 0, *range(8, 240), 0]])
        features += ["--features", f"{name}={tmp_path / name}.npy"]
    assert "1 added, 2 changed, 238 unchanged" in sync(longer, *features, "--dry-run")
    assert all_writes(shop.store) == []

    sync(longer, *features)

    assert {write.item.id for write in all_writes(shop.store)} == {"new", "item-5", "item-7"}
    assert shop.state.item("item-5").attributes["price"] == 1
    assert "0 added, 0 changed, 241 unchanged" in sync(longer, *features)


def test_columns_that_an_export_lacks_are_left_alone(shop, sync):
    sync(pl.DataFrame({"item_id": ["item-0", "item-1"], "available": [False, True]}))
    sync(pl.DataFrame({"item_id": ["item-0"], "price": [99]}))
    (write,) = all_writes(shop.store)
    assert (write.item.title, write.item.available) == ("Item 0", False)
    assert write.item.attributes == {"price": 99, "colour": "red"}
    assert write.features.keys() == {"text", "image"}


def test_pruning_refuses_a_mass_deletion_unless_forced(shop, sync, catalogue):
    shop.store.append([item_write("posted", sources=shop.bundle.manifest.sources), ItemDeletion("item-239", 1.0)])
    head, few = shop.store.head(), catalogue.head(100).with_columns(price=1)
    assert "lacks 140 of the 240" in sync(few, "--prune", status=2)
    assert "would be refused" in sync(few, "--prune", "--dry-run")
    assert "10 not in the export" in sync(catalogue.head(230))
    assert shop.store.head() == head
    sync(catalogue.head(230), "--prune")
    assert set(shop.state.item_ids()) == set(catalogue["item_id"][:230])
    sync(few, "--prune", "--force")
    assert set(shop.state.item_ids()) == set(few["item_id"])


def test_only_changed_texts_and_pictures_are_encoded(shop, sync, tmp_path, monkeypatch):
    for name in ("red", "green", "blue"):
        Image.new("RGB", (32, 32), name).save(tmp_path / f"{name}.png")
    items = pl.DataFrame(
        {"item_id": ["a", "b", "c"], "title": ["Hat", "Cap", "Boot"], "image": ["red.png", "green.png", None]}
    )
    items.write_csv(tmp_path / "items.csv")
    (tmp_path / "events.csv").write_text("user_id,item_id\nann,a\nann,b\nbo,b\nbo,c\n")
    files = ("--interactions", tmp_path / "events.csv", "--items", tmp_path / "items.csv")
    shop.run("train", *files, "--set", f"cache_folder={tmp_path / 'cache'}")
    (tmp_path / "cache").rename(tmp_path / "cold")
    encoded = []
    for encoder in ENCODERS.values():

        def counted(self, values, encode=encoder.encode):
            encoded.extend(value if isinstance(value, str) else value.getpixel((0, 0)) for value in values)
            return encode(self, values)

        monkeypatch.setattr(encoder, "encode", counted)

    assert "0 changed" in sync(items)
    assert "0 changed" in sync(items.with_columns(image=pl.Series(["missing.png", "green.png", None])))
    assert encoded == []
    items[0, "title"], items[1, "image"] = "Woollen hat", "blue.png"
    assert "2 changed" in sync(items)

    assert {"Woollen hat", (0, 0, 255)} <= set(encoded)
    assert not {"Cap", "Boot", (255, 0, 0)} & set(encoded)
    for write, (kept, changed) in zip(all_writes(shop.store), [("image", "text"), ("text", "image")], strict=True):
        old = shop.state.item_write(write.item.id)
        assert np.array_equal(write.features[kept], old.features[kept])
        assert not np.allclose(write.features[changed], old.features[changed], atol=1e-3)
