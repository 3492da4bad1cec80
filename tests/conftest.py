import os
from pathlib import Path

import pytest

from model.versions import open_version, publish
from tests.shop import make_shop

pytest_plugins = ["tests.demo_fixtures"]


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("IDFREE_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"the real data sets are not in {folder}; IDFREE_DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def shop_dataset():
    return make_shop()


@pytest.fixture(scope="session")
def shop_models(shop_dataset, tmp_path_factory):
    """A models folder with one active version. Copy it before changing or serving it."""
    from training.config import Config
    from training.pipeline import train

    models = tmp_path_factory.mktemp("shop") / "models"
    publish(train(shop_dataset, Config()), models)
    return models


@pytest.fixture(scope="session")
def shop_bundle(shop_models):
    return open_version(shop_models)
