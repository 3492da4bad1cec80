import io
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image

from model.encoders import Encoder
from model.errors import InputError
from model.items import TEXT_FIELDS, Item
from model.manifest import FeatureSource
from training import features
from training.dataset import INTERACTIONS, Tables
from training.features import EncoderConfig, encode_content

# Loading this fails, which shows that it was not loaded.
ABSENT = "./no-such-encoder"


def catalogue(titles, images=None, source_rows=None):
    items = [Item(f"sku-{row}", title) for row, title in enumerate(titles)]
    rows = source_rows or list(range(len(items)))
    images = images or [None] * len(items)
    return Tables(pl.DataFrame(schema=INTERACTIONS), items, images, rows, max(rows) + 1, list(TEXT_FIELDS))


def photo(path, colour):
    Image.new("RGB", (40, 30), colour).save(path)
    return path


def has_vector(matrix):
    return np.linalg.norm(matrix, axis=1).round(4).tolist()


@pytest.fixture
def encode(tmp_path):
    def run(tables, precomputed=None, sources=None, **settings):
        config = EncoderConfig(**{"cache_folder": tmp_path / "cache", **settings})
        return encode_content(tables, precomputed or {}, config, "cpu", sources)

    return run


@pytest.fixture
def encoded(monkeypatch):
    """Everything that reaches the real encoders. The text "interrupt" presses Ctrl-C."""
    seen, real = [], Encoder.encode

    def spy(self, inputs):
        if "interrupt" in inputs:
            raise KeyboardInterrupt
        seen.extend(inputs)
        return real(self, inputs)

    monkeypatch.setattr(Encoder, "encode", spy)
    return seen


def test_what_is_missing_or_unreadable_is_zero_and_listed(encode, tmp_path, capsys):
    (tmp_path / "broken.jpg").write_text("<html>Not found</html>")
    images = [photo(tmp_path / "red.png", "red"), None, tmp_path / "broken.jpg", tmp_path / "gone.jpg", tmp_path]
    content = encode(catalogue(["", "mug", "tent", "  ", "lamp"], images))
    assert has_vector(content.features["text"]) == [0, 1, 1, 0, 1]
    assert has_vector(content.features["image"]) == [1, 0, 0, 0, 0]
    assert Image.open(io.BytesIO(content.thumbnails[0])).size == (40, 30)
    assert content.thumbnails[1:] == [b""] * 4
    report = capsys.readouterr().err
    assert "3 of 4 images could not be read" in report
    assert "broken.jpg: the image cannot be decoded" in report
    assert "gone.jpg: no such file" in report


def test_a_second_run_encodes_only_what_changed(encode, encoded, tmp_path):
    first = encode(catalogue(["mug", "tent", "mug"], [photo(tmp_path / "a.png", "red"), None, None]))
    assert len(encoded) == 3
    encoded.clear()
    moved = (tmp_path / "a.png").rename(tmp_path / "b.png")
    second = encode(catalogue(["lamp", "mug"], [photo(tmp_path / "a.png", "blue"), moved]))
    assert [each if isinstance(each, str) else each.getpixel((0, 0)) for each in encoded] == ["lamp", (0, 0, 255)]
    for modality in ("text", "image"):
        assert np.array_equal(second.features[modality][1], first.features[modality][0])
    assert second.thumbnails[1] == first.thumbnails[0] != second.thumbnails[0]


def test_an_interrupted_run_keeps_what_it_finished(encode, encoded, monkeypatch):
    monkeypatch.setitem(features.CHUNK, "text", 2)
    with pytest.raises(KeyboardInterrupt):
        encode(catalogue(["mug", "tent", "lamp", "interrupt"]))
    encode(catalogue(["mug", "tent", "lamp"]))
    assert encoded == ["mug", "tent", "lamp"]


def test_the_cache_keeps_encoders_apart(encode, encoded, monkeypatch):
    encode(catalogue(["mug"]))
    monkeypatch.setattr("model.encoders._pooling_of", lambda folder: "cls")
    encode(catalogue(["mug"]))
    assert encoded == ["mug", "mug"]


def encode_as_rank(rank, folder, titles):
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    content = encode_content(catalogue(titles), {}, EncoderConfig(cache_folder=folder / str(rank)), "cpu")
    np.save(folder / f"{rank}.npy", content.features["text"])
    torch.distributed.destroy_process_group()


def test_two_processes_share_the_work_and_both_get_every_vector(encode, tmp_path):
    titles = ["", *(f"{number} mugs" for number in range(12))]
    torch.multiprocessing.spawn(encode_as_rank, (tmp_path, titles), nprocs=2)
    shares = []
    for rank in range(2):
        assert np.load(tmp_path / f"{rank}.npy") == pytest.approx(encode(catalogue(titles)).features["text"], abs=0.01)
        with closing(sqlite3.connect(tmp_path / str(rank) / "encoded.sqlite")) as cache:
            shares += cache.execute("SELECT count(*) FROM made").fetchone()
    assert min(shares) > 0
    assert sum(shares) == 12


def test_a_modality_that_nobody_has_loads_no_encoder(encode, tmp_path):
    assert set(encode(catalogue(["mug"]), image_encoder=ABSENT).sources) == {"text"}
    assert encode(catalogue([""]), text_encoder=ABSENT, image_encoder=ABSENT).features == {}
    switched_off = encode(catalogue([""], [photo(tmp_path / "a.png", "red")]), image_encoder="none")
    assert switched_off.features == {}
    assert switched_off.thumbnails[0]


def test_a_models_own_sources_win_over_the_settings(encode):
    sources = encode(catalogue(["mug"])).sources | {"image": FeatureSource(dimensions=7, encoder=ABSENT)}
    content = encode(catalogue(["tent"]), sources=sources, text_encoder=ABSENT)
    assert content.sources == sources
    assert has_vector(content.features["text"]) == [1]
    assert content.features["image"].tolist() == [[0] * 7]
    with pytest.raises(InputError, match=r"audio \(4 columns\), but --features gives none"):
        encode(catalogue(["tent"]), sources={"audio": FeatureSource(dimensions=4)})


def test_precomputed_features_follow_the_files_rows_and_replace_the_encoders(encode, tmp_path):
    np.save(tmp_path / "f.npy", np.array([[1, 2], [np.nan, 0], [5, 6]], np.float16))
    content = encode(catalogue(["mug", "tent"], source_rows=[2, 0]), {"audio": tmp_path / "f.npy"}, text_encoder=ABSENT)
    assert content.sources == {"audio": FeatureSource(dimensions=2)}
    assert content.features["audio"].dtype == np.float32
    assert content.features["audio"].tolist() == [[5, 6], [1, 2]]


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.ones((3, 4)), "has 3 rows, but the items file has 2"),
        (np.array([[1.0], [np.nan]]), "NaN or infinite .* row 1 .*'sku-1'"),
        (np.array([[1e300], [1]]), "NaN or infinite .* row 0"),
        (np.ones(2), "needs a matrix"),
        (np.array([["a"], ["b"]]), "needs a matrix"),
        (np.array([[{}], [{}]]), "cannot read it"),
        (None, "No such file"),
    ],
)
def test_wrong_features_name_the_cause(encode, tmp_path, matrix, cause):
    if matrix is not None:
        np.save(tmp_path / "f.npy", matrix)
    with pytest.raises(InputError, match=cause):
        encode(catalogue(["mug", "tent"]), {"text": tmp_path / "f.npy"})


def test_a_cache_that_cannot_be_used_says_what_to_do(encode, tmp_path):
    (tmp_path / "encoded.sqlite").write_text("not a database, " * 100)
    for folder in (tmp_path, tmp_path / "encoded.sqlite"):
        with pytest.raises(InputError, match="cache_folder=DIR"):
            encode(catalogue(["mug"]), cache_folder=folder)
