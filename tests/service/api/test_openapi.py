import shutil

from tests.running_service import RunningService
from tests.schema_fuzzing import fuzz
from tests.service.api.support import ids


def test_generated_requests_meet_no_server_error_and_harm_no_list(shop_models, tmp_path):
    with RunningService(shutil.copytree(shop_models, tmp_path / "models")) as service:
        requests, server_errors = fuzz(service, tmp_path, "user-1", "item-1", examples=10, phases="examples,fuzzing")
        assert requests > 150 and server_errors == 0
        assert len(ids(service.client.get("/recommend/user-2"))) == 10
