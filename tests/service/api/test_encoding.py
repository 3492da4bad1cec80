"""The demo shop's model, with its real encoders in their own process."""

import base64
import csv
import io
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from PIL import Image

from tests.running_service import RunningService, eventually
from tests.service.api.support import ids, ok, refused, unique
from tests.stores import BACK_ENDS, store_url

ON_ONE_STORE = pytest.mark.parametrize("demo", BACK_ENDS[:1], indirect=True)


@pytest.fixture(scope="module", params=BACK_ENDS)
def demo(request, demo_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoding")
    models = shutil.copytree(demo_models, folder / "models", ignore=shutil.ignore_patterns("store.*"))
    with store_url(request.param, folder) as store, RunningService(models, store, workers=2) as service:
        yield service


@pytest.fixture(scope="module")
def products(demo_models):
    with (demo_models.parent / "items.csv").open(encoding="utf-8") as file:
        return [row | {"photo": (demo_models.parent / row["image"]).read_bytes()} for row in csv.DictReader(file)]


def as_text(photo):
    return base64.b64encode(photo).decode()


def test_a_posted_item_is_placed_by_its_text_and_photo_on_the_next_request(demo, products):
    original, name = products[5], unique("copy")
    fields = {key: original[key] for key in ("title", "description", "categories", "brand")}
    with demo.each_worker() as (writer, reader):
        form = fields | {"id": name, "attributes": '{"price": 3}', "available": "true"}
        assert ok(writer.post("/items", data=form, files={"image": original["photo"]}))["without_content"] == []
        item = ok(reader.get(f"/items/{name}"))
        assert (item["categories"], item["attributes"]) == ([original["categories"]], {"price": 3})
        assert ids(reader.get(f"/similar/{original['item_id']}"))[0] == name
        assert name in ids(reader.post("/recommend", json={"history": [original["item_id"]]}))
        assert name in ids(reader.get("/search", params={"q": original["title"], "k": 3}))
        assert name in ids(reader.post("/search", data={"k": 2}, files={"image": original["photo"]}))
        assert ok(reader.get(f"/audience/{name}"))["users"]


def test_a_patch_keeps_the_photo_and_encodes_only_what_it_changes(demo, products):
    posted, photo = unique("photographed"), as_text(products[7]["photo"])
    with demo.each_worker() as (writer, reader):
        ok(
            writer.post(
                "/items", json={"id": posted, "title": "Plain thing", "image": f"data:image/jpeg;base64,{photo}"}
            )
        )

        def looks(name):
            by_photo = ok(reader.post("/search", json={"image": photo, "only": [name]}))["items"]
            by_words = ok(reader.get("/search", params={"q": "garden hose", "only": name}))["items"]
            return reader.get(f"/thumbnails/{name}").content, by_photo[0]["score"], by_words[0]["score"]

        for name in (posted, products[8]["item_id"]):
            thumbnail, by_photo, by_words = before = looks(name)
            assert Image.open(io.BytesIO(thumbnail)).format == "JPEG"
            (encoder,) = demo.encoder_pids()
            os.kill(encoder, signal.SIGSTOP)
            try:
                ok(writer.patch(f"/items/{name}", json={"attributes": {"price": 1}}))
            finally:
                os.kill(encoder, signal.SIGCONT)
            assert looks(name) == before
            ok(writer.patch(f"/items/{name}", json={"title": "Garden hose", "description": None}))
            after = looks(name)
            assert after[:2] == (thumbnail, pytest.approx(by_photo, abs=0.01)) and after[2] > by_words + 0.1
            ok(writer.patch(f"/items/{name}", json={"image": None}))
            assert looks(name)[:2] == (b"", 0)


@ON_ONE_STORE
def test_a_photo_that_cannot_be_used_is_named_and_nothing_is_written(demo, products):
    huge, name = io.BytesIO(), unique("unwritten")
    Image.new("1", (9000, 9000)).save(huge, "PNG")
    good = {"id": name, "image": as_text(products[0]["photo"])}
    for photo, cause in (
        (b"no picture", "cannot be decoded"),
        (products[0]["photo"][:900], "cannot be decoded"),
        (huge.getvalue(), "million pixels"),
        (bytes(21 << 20), "larger than 20 MiB"),
    ):
        detail = refused(demo.client.post("/items", json=[good, {"id": "bad", "image": as_text(photo)}]))
        assert detail.startswith("[1].image: ") and cause in detail
    refused(demo.client.get(f"/items/{name}"), 404)


@ON_ONE_STORE
def test_the_examples_in_the_guide_run(demo, tmp_path):
    guide = (Path(__file__).parents[3] / "docs" / "api.md").read_text().replace("http://127.0.0.1:8000", demo.url)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", guide, re.DOTALL)
    assert len(blocks) >= 4
    for language, code in blocks:
        shell = ["bash", "-ec", code.replace("curl ", "curl --silent --fail-with-body ")]
        command = shell if language == "sh" else [sys.executable, "-c", code]
        result = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"no_proxy": "*"}, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr


@ON_ONE_STORE
def test_only_one_process_loads_torch_and_it_yields_to_readers(demo):
    def libraries(pid):
        return " ".join(mapping.path for mapping in psutil.Process(pid).memory_maps())

    ok(demo.client.get("/search?q=mug"))
    (encoder,) = demo.encoder_pids()
    assert "libtorch" in libraries(encoder) and len(demo.worker_pids()) == 2
    for pid in (demo.pid, *demo.worker_pids()):
        assert "libtorch" not in libraries(pid) and "polars" not in libraries(pid)
        assert psutil.Process(pid).nice() < psutil.Process(encoder).nice()
    assert all(record["level"] == "info" for record in demo.log_records())


@pytest.mark.parametrize("demo", BACK_ENDS[1:], indirect=True)
def test_a_killed_encoder_process_is_replaced_and_none_outlives_a_killed_parent(demo):
    (encoder,) = demo.encoder_pids()
    os.kill(encoder, signal.SIGKILL)
    eventually(lambda: encoder not in demo.encoder_pids())
    ok(demo.client.get("/recommend/customer-001"))
    ok(demo.client.post("/items", json={"id": unique("after"), "title": "Blue mug"}))
    children = psutil.Process(demo.pid).children()
    assert len(children) == 3
    demo.process.kill()
    eventually(lambda: not any(map(is_alive, children)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
