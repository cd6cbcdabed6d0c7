import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster, WorkerPlugin
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import GaussianNB

from skhv import DomainExplainer, HypervolumeLoss, HypervolumeNetClassifier

X, y = load_wine(return_X_y=True, as_frame=True)


def grid_search(n_jobs):
    net = HypervolumeNetClassifier(max_epochs=4, random_state=0)
    # As lists, the folds travel with each task and cannot be lost with a worker.
    folds = [(a.tolist(), b.tolist()) for a, b in StratifiedKFold(2).split(X, y)]
    search = GridSearchCV(
        net, {"xi": [-2, -1, np.inf]}, scoring="neg_log_loss", cv=folds, n_jobs=n_jobs
    )
    return search.fit(X, y).cv_results_["mean_test_score"].tolist()


def domains(n_jobs):
    return (
        DomainExplainer(GaussianNB(), n_jobs=n_jobs, random_state=0).fit(X, y).domains_
    )


@pytest.mark.parametrize("job", [grid_search, domains])
def test_a_dask_cluster_gives_the_serial_result_though_a_worker_is_killed(
    job, tmp_path
):
    marker = str(tmp_path / "killed")

    class KillOnce(WorkerPlugin):
        def transition(self, key, start, finish, **kwargs):
            if finish == "executing" and not Path(marker).exists():
                Path(marker).touch()
                os.kill(os.getpid(), signal.SIGKILL)

    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(**settings, local_directory=tmp_path) as cluster,
        Client(cluster) as client,
    ):
        client.amm.stop()
        client.register_plugin(KillOnce())
        with joblib.parallel_config(backend="dask", scatter=[X, y]):
            result = job(n_jobs=-1)
    assert Path(marker).exists()
    assert result == job(n_jobs=1)


RANK = """
import os, sys, torch
from skhv import HypervolumeLoss
folder, rank = sys.argv[1], int(sys.argv[2])
store = f"file://{folder}/store"
torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
module, X, y, cases = torch.load(f"{folder}/input", weights_only=False)
parallel = torch.nn.parallel.DistributedDataParallel(module)
rows = [slice(7), slice(7, None)][rank]
gradients = []
for xi, weight in cases:
    parallel.zero_grad()
    weight = None if weight is None else weight[rows]
    HypervolumeLoss(xi=xi)(parallel(X[rows]), y[rows], weight).backward()
    gradients.append(module.weight.grad.clone())
torch.save(gradients, f"{folder}/{rank}")
torch.distributed.destroy_process_group()
# DistributedDataParallel keeps gloo's threads alive, and one that frees a tensor
# while Python shuts down aborts the process. So leave without that shutdown.
os._exit(0)
"""


def test_two_gloo_ranks_give_the_gradient_of_the_joined_batch(tmp_path):
    module, X, y = torch.nn.Linear(4, 3), torch.randn(20, 4), torch.arange(20) % 3
    cases = [
        (-2, None),
        (np.inf, None),
        (-1, torch.rand(20)),
        (-1, 1.0 * (torch.arange(20) > 8)),
    ]
    torch.save((module, X, y, cases), tmp_path / "input")
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, tmp_path, rank], env=loopback)
        for rank in "01"
    ]
    assert [rank.wait(120) for rank in ranks] == [0, 0]
    expected = [
        torch.autograd.grad(
            HypervolumeLoss(xi=xi)(module(X), y, weight), module.weight
        )[0]
        for xi, weight in cases
    ]
    for rank in "01":
        torch.testing.assert_close(torch.load(tmp_path / rank), expected)
