import shutil
from contextlib import ExitStack
from functools import cache

import pytest

from model.versions import publish
from tests.running_service import RunningService
from tests.service.api.support import API_KEY, READ_KEY
from tests.shop import make_shop
from tests.stores import BACK_ENDS, store_url

KEYS = {
    "IDFREE_API_KEY": API_KEY,
    "IDFREE_READ_KEY": READ_KEY,
    "IDFREE_PUBLIC_ATTRIBUTES": "colour, size",
    "IDFREE_CORS_ORIGINS": "https://shop.example",
}
MEMORY_CAP = 1 << 30


@pytest.fixture(scope="session")
def large_services(tmp_path_factory):
    """For each store, started when first asked for: 20,000 items, two workers, keys, and a cap on memory."""
    from training.config import Config
    from training.pipeline import train

    models = tmp_path_factory.mktemp("large")
    publish(train(make_shop(items=20_000), Config(max_epochs=1, width=16)), models)
    with ExitStack() as stack:

        @cache
        def started(back_end):
            folder = tmp_path_factory.mktemp(back_end)
            store = stack.enter_context(store_url(back_end, folder))
            own = shutil.copytree(models, folder / "models")
            service = stack.enter_context(RunningService(own, store, workers=2, env=KEYS, memory_cap=MEMORY_CAP))
            return service, stack.enter_context(service.each_worker())

        yield started


@pytest.fixture(params=BACK_ENDS)
def workers(request, large_services):
    """A client for each of two workers, on each store in turn: write to one, and read from the other."""
    return large_services(request.param)[1]


@pytest.fixture
def service(large_services):
    """For what does not depend on the store."""
    return large_services("sqlite")[0]


@pytest.fixture
def client(service):
    return service.client
