"""The demo shop, trained with the real encoders."""

import pytest

from idfree.commands.demo import train_shop


@pytest.fixture(scope="session")
def demo_models(tmp_path_factory):
    """A models folder: copy it before changing it. The shop's items.csv, interactions.csv and images lie beside it."""
    return train_shop(tmp_path_factory.mktemp("demo"), products=60)
