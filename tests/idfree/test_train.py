"""`idfree train` as users run it, on the demo shop and on real films."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from idfree.cli import main
from model.versions import active_version, list_versions, open_version
from tests.running_service import RunningService


@pytest.fixture
def files(shop_dataset, tmp_path):
    shop_dataset.interactions.select("user_id", "item_id", "timestamp").write_csv(tmp_path / "events.csv")
    pl.DataFrame({"item_id": [item.id for item in shop_dataset.items]}).write_csv(tmp_path / "items.csv")
    np.save(tmp_path / "text.npy", shop_dataset.content.features["text"])
    paths = {"interactions": "events.csv", "items": "items.csv", "features=text": "text.npy", "models": "models"}
    return [f"--{option}={tmp_path / name}" for option, name in paths.items()]


def test_no_activate_writes_a_version_and_keeps_the_active_one(files, tmp_path):
    assert main(["train", *files, "--set", "max_epochs=1", "--set", "ranker=network"]) == 0
    first = active_version(tmp_path / "models")
    assert main(["train", *files, "--recipe", "paper", "--set", "max_epochs=1", "--no-activate"]) == 0
    assert len(list_versions(tmp_path / "models")) == 2
    assert active_version(tmp_path / "models") == first


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "events.csv").unlink(), "events.csv"),
        (lambda folder: (folder / "events.csv").write_text("user_id,colour\na,red\n"), "item"),
        (lambda folder: np.save(folder / "text.npy", np.ones((7, 4))), "7"),
        (lambda folder: np.save(folder / "text.npy", np.full((240, 4), np.nan)), "NaN"),
        (lambda folder: (folder / "models").write_text("a file"), "not a folder"),
    ],
)
def test_wrong_input_is_named_and_writes_no_version(files, tmp_path, capsys, spoil, cause):
    spoil(tmp_path)
    assert main(["train", *files]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not list_versions(tmp_path / "models")


def test_two_processes_under_torchrun_write_one_version_of_equal_quality(files, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    subprocess.run([*launcher, "--nproc-per-node", "2", "-m", "idfree", "train", *files], check=True)
    assert main(["train", *files]) == 0
    together, alone = (manifest.curve[-1]["recall@20"] for manifest in list_versions(tmp_path / "models"))
    assert together == pytest.approx(alone, abs=0.05)


def test_a_film_left_out_and_then_posted_reaches_related_films_and_their_fans(data_dir, tmp_path):
    folder = data_dir / "movies"
    films, ratings = (pl.read_csv(folder / f"{name}.csv", infer_schema=False) for name in ("items", "interactions"))
    series = films.filter(pl.col("title").str.starts_with("Star Trek"))
    left_out, related = series.row(0, named=True), series["item_id"][1:].to_list()
    # Encoding every poster would take minutes.
    films = pl.concat([films[::25], series[1:]]).unique("item_id", maintain_order=True)
    films.with_columns(image=f"{folder}/" + pl.col("image")).write_csv(tmp_path / "films.csv")
    ratings.join(films, on="item_id", how="semi").write_csv(tmp_path / "ratings.csv")
    models = tmp_path / "models"
    assert (
        main(["train", f"--interactions={tmp_path}/ratings.csv", f"--items={tmp_path}/films.csv", f"--models={models}"])
        == 0
    )
    assert open_version(models).item_ids.get(left_out["item_id"]) is None

    def shown(client):
        answers = [client.get(f"/similar/{film}?k=15") for film in related]
        answers.append(client.get("/recommend/fan?k=15"))
        return [left_out["item_id"] in [item["id"] for item in answer.json()["items"]] for answer in answers]

    with RunningService(models) as service:
        fields = {"id": left_out["item_id"], "title": left_out["title"], "categories": left_out["genres"].split("|")}
        service.client.post("/events", json=[{"user_id": "fan", "item_id": film} for film in related[:4]])
        poster = {"image": (folder / left_out["image"]).read_bytes()}
        service.client.post("/items", data=fields, files=poster).raise_for_status()
        found = shown(service.client)
        assert found[-1]
        assert np.mean(found[:-1]) > 0.7
        service.stop()
        service.start()
        assert shown(service.client) == found
