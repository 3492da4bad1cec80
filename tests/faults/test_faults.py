"""Each fault once. `python -m benchmarks.faults` is the long form."""

import pytest

from service.store import open_store
from tests.faults.faults import TRAINING_FAULTS, serving_faults
from tests.faults.rig import running_rig
from tests.stores import BACK_ENDS, erasure


@pytest.fixture(scope="module", params=BACK_ENDS)
def rig(request, shop_models, tmp_path_factory):
    with running_rig(request.param, shop_models, tmp_path_factory.mktemp("rig")) as rig:
        yield rig


def test_no_fault_loses_a_write_splits_a_batch_or_sets_workers_apart(rig):
    for fault in serving_faults("redis") if rig.redis else TRAINING_FAULTS + serving_faults("sqlite"):
        fault(rig)
        rig.audit()
        assert rig.ledger.violations == [], fault.__name__
    rig.audit(everything=True)
    assert rig.ledger.violations == []
    assert all(rig.ledger.counts[name] for name in ("acknowledged", "unanswered", "degraded reads"))


def test_the_audit_notices_a_lost_write_and_part_of_a_batch(rig):
    ledger = rig.ledger
    while len(whole := [batch for batch in ledger.idle if batch.states == [(2, 2, 2)]]) < 2:
        ledger.write(rig.service.client)
    with open_store(rig.store) as store:
        store.append([erasure(user) for user in (*whole[0].ids, whole[1].ids[0])])
    ledger.touched.update(whole[:2])
    rig.audit()
    assert sorted(violation.split(":")[0] for violation in ledger.violations) == ["lost", "partial"]
