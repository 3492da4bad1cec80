import pytest

from model.state import LiveState


@pytest.fixture
def state(shop_bundle):
    return LiveState(shop_bundle)
