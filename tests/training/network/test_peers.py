import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np

from model.neighbours import nearest

WORKER = """
import sys
import numpy as np
from training.network.config import PAPER, NetworkConfig
from training.network.fit import fit_network
from training.network.peers import process_group

given = np.load(sys.argv[1] + "/shop.npz")
with process_group() as rank:
    for recipe, settings in (("default", {}), ("paper", PAPER)):
        config = NetworkConfig(**settings | {"device": "cpu", "position": "graph"})
        features = {name: given[name] for name in ("text", "image")}
        pairs, tables = (given["user"], given["item"]), (given["neighbours"], given["similarities"])
        fitted = fit_network(*pairs, int(given["users"]), features, *tables, config, validation=pairs)
        np.savez(f"{sys.argv[1]}/{recipe}-{rank}.npz", items=fitted.items, fold_in=fitted.fold_in)
"""


def test_two_processes_agree_and_learn_as_well_as_one(shop, tmp_path, pytestconfig):
    neighbours, similarities = nearest(shop.content(), 20)
    tables = {"neighbours": neighbours, "similarities": similarities, **shop.features}
    np.savez(tmp_path / "shop.npz", user=shop.user, item=shop.item, users=shop.users, **tables)
    (tmp_path / "worker.py").write_text(WORKER)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    env = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath), "GLOO_SOCKET_IFNAME": loopback}
    subprocess.run([*torchrun, *rendezvous, tmp_path / "worker.py", tmp_path], env=env, check=True, timeout=300)

    for recipe in ("default", "paper"):
        first, second = (SimpleNamespace(**np.load(tmp_path / f"{recipe}-{rank}.npz"), users=None) for rank in (0, 1))
        alone = shop.fit(recipe, position="graph")
        alone.users = None
        np.testing.assert_allclose(first.items, second.items, atol=1e-5)
        assert not np.allclose(first.items, alone.items, atol=1e-3)
        assert shop.precision(first) > shop.precision(alone) - 0.02
