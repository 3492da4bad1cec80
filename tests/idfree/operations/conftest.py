import shutil

import pytest

from idfree.cli import main
from model.versions import open_version
from service.store import open_store
from service.store.replay import load_state
from tests.stores import store_url


class Shop:
    """A models folder and its store, driven through the command."""

    def __init__(self, models, url, capsys):
        self.models, self.url, self.capsys = models, url, capsys
        self.store = open_store(url)

    def run(self, *words, status=0):
        """Returns stdout, or stderr where a failure is expected."""
        self.capsys.readouterr()
        found = main([*map(str, words), "--models", str(self.models), "--store", self.url])
        output = self.capsys.readouterr()
        assert found == status, output.err
        return output.err if status else output.out

    @property
    def bundle(self):
        return open_version(self.models)

    @property
    def state(self):
        return load_state(self.bundle, self.store)[0]


@pytest.fixture
def back_end():
    return "sqlite"


@pytest.fixture
def shop(shop_models, back_end, tmp_path, capsys):
    with store_url(back_end, tmp_path) as url:
        shop = Shop(shutil.copytree(shop_models, tmp_path / "models"), url, capsys)
        with shop.store:
            yield shop
