import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.datasets import load_digits
from skorch.callbacks import Callback
from torch import nn

from skhv import HypervolumeLoss, HypervolumeNetClassifier
from skhv.hypervolume._batching import SlicedBatches

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

X, y = load_digits(return_X_y=True)
X = (X / 16).astype(np.float32)


def net(built_in, **params):
    module = nn.Sequential(
        nn.Linear(64, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 10)
    )
    module = None if built_in else module
    return HypervolumeNetClassifier(
        module, device="cuda", max_epochs=15, random_state=0, **params
    )


def make_frame():
    frame = pd.DataFrame(X[:, 20:40]).add_prefix("pixel").mask(X[:, :20] == 1)
    frame["kind"] = np.array(["a", "b", None])[y % 3]
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(y // 5, "D")
    return frame


@pytest.fixture
def checked_batches(monkeypatch):
    """The training batches during whose steps a synchronization raises an error."""
    batches, iterate = [], SlicedBatches.__iter__

    def iterate_checked(self):
        for index, batch in enumerate(iterate(self)):
            # The first steps initialize the optimizer and the CUDA libraries.
            if self.rng is not None and index >= 2:
                torch.cuda.set_sync_debug_mode("error")
                batches.append(batch)
            yield batch
        torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(SlicedBatches, "__iter__", iterate_checked)
    yield batches
    torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("built_in", [True, False])
def test_fit_is_repeatable_and_leaves_the_global_state(built_in):
    model, state = net(built_in, class_weight="balanced"), torch.cuda.get_rng_state()
    first = model.fit(X, y).predict_proba(X)
    assert next(model.module_.parameters()).is_cuda
    assert model.score(X, y) > 0.9
    np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), first)
    assert torch.equal(torch.cuda.get_rng_state(), state)


@pytest.mark.parametrize("built_in", [True, False])
def test_input_may_be_on_the_gpu(built_in):
    on_gpu, model = torch.tensor(X, device="cuda"), net(built_in)
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(
        model.fit(on_gpu, y).predict_proba(on_gpu), expected, atol=1e-5
    )


@pytest.mark.parametrize("built_in", [True, False])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_mixed_precision_learns(built_in, dtype):
    with torch.autocast("cuda", dtype):
        model = net(built_in, xi=-1).fit(X, y)
        assert model.score(X, y) > 0.9


def test_half_precision_loss_matches_double():
    logits = torch.randn(64, 5, device="cuda").half()
    target = torch.arange(64, device="cuda") % 5
    criterion = HypervolumeLoss(xi=-4)
    torch.testing.assert_close(
        criterion(logits, target), criterion(logits.double(), target).float()
    )


@pytest.mark.parametrize("built_in", [True, False])
def test_a_pickle_loads_with_and_without_a_gpu(built_in, tmp_path):
    model = net(built_in).fit(X, y)
    (tmp_path / "net").write_bytes(pickle.dumps((model, X, y, model.predict_proba(X))))
    assert next(model.module_.parameters()).is_cuda
    again = pickle.loads((tmp_path / "net").read_bytes())[0].partial_fit(X, y)
    assert next(again.module_.parameters()).is_cuda
    script = """
import pickle, sys, numpy
model, X, y, expected = pickle.load(open(sys.argv[1], "rb"))
numpy.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-4)
assert model.device == "cpu" and model.partial_fit(X, y).score(X, y) > 0.9
"""
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "net"], env=hidden, check=True
    )


def test_set_params_moves_a_fitted_net():
    model = net(built_in=True).fit(X, y)
    expected = model.predict_proba(X)
    np.testing.assert_allclose(
        model.set_params(device="cpu").predict_proba(X), expected, atol=1e-4
    )
    assert (
        model.partial_fit(X, y).set_params(device="cuda").partial_fit(X, y).score(X, y)
        > 0.9
    )


@pytest.mark.parametrize("built_in", [True, False])
@pytest.mark.parametrize("loss", [None, "bounded"])
def test_wrong_labels_are_resisted_and_calibrated_for(built_in, loss):
    rng = np.random.default_rng(0)
    given = np.where(rng.random(len(y)) < 0.3, rng.integers(10, size=len(y)), y)
    model = net(built_in, loss=loss).set_params(max_epochs=200, patience=4)
    model.fit(X, given, sample_weight=rng.uniform(0.5, 2, len(y)))
    assert "bounded" in model.history[:, "loss_name"]
    assert model.score(X, y) > 0.85
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(0.7, abs=0.12)


@pytest.mark.parametrize("built_in", [True, False])
def test_partial_fit_keeps_the_calibration_of_the_bounded_loss(built_in):
    rng = np.random.default_rng(0)
    noisy = np.where(rng.random(len(y)) < 0.3, rng.integers(10, size=len(y)), y)
    model = net(built_in, loss="bounded").fit(X, noisy)
    before = model.predict_proba(X).max(axis=1).mean()
    model.set_params(loss=None).partial_fit(X[:50], noisy[:50])
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(before, abs=0.05)


def test_a_raw_frame_gives_the_same_answers_on_either_device():
    frame = make_frame()
    model = net(built_in=True).fit(frame, y)
    assert model.score(frame, y) > 0.9
    on_gpu = model.predict_proba(frame)
    model.set_params(device="cpu")
    np.testing.assert_allclose(model.predict_proba(frame), on_gpu, atol=1e-4)


# torch 2.11 and 2.12 warn even where check_invariants is given.
@pytest.mark.filterwarnings("ignore:Sparse invariant checks are implicitly disabled")
def test_sparse_input_learns():
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 5000))])
    assert net(built_in=True).fit(wide, y).score(wide, y) > 0.9


@pytest.mark.parametrize("xi", [-math.inf, -3, 0, math.inf])
@pytest.mark.parametrize("shift", [0, -100])
def test_loss_matches_the_cpu_with_weights_and_ignored_targets(xi, shift):
    logits, target = torch.randn(64, 5), torch.arange(64) % 5
    target[::7] = -100
    weights = torch.arange(64.0) % 3

    def compute_losses(logits, target):
        return nn.functional.cross_entropy(logits, target, reduction="none") + shift

    compute_losses.ignore_index = -100
    criterion = HypervolumeLoss(compute_losses, xi)
    value = criterion(logits.cuda(), target.cuda(), weights.cuda())
    torch.testing.assert_close(value.cpu(), criterion(logits, target, weights))


@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
@pytest.mark.parametrize("source", ["frame", "array", "cuda tensor"])
@pytest.mark.parametrize(
    "params", [{}, {"xi": -1}, {"loss": "bounded", "class_weight": "balanced"}]
)
def test_training_step_does_not_synchronize(source, params, checked_batches):
    inputs = {"frame": make_frame(), "array": X, "cuda tensor": torch.tensor(X).cuda()}
    model = net(built_in=source == "frame", batch_size=100, **params)
    model.set_params(max_epochs=2).fit(inputs[source], y)
    assert len(checked_batches) == sum(model.history[:, "train_batch_count"]) - 4
    assert np.isfinite(model.history[:, "train_loss"]).all()


@pytest.mark.parametrize("built_in", [True, False])
def test_non_finite_loss_raises_in_its_epoch(built_in):
    with pytest.raises(ValueError, match=r"train_loss became (nan|inf) in epoch 1"):
        net(built_in, lr=1e30, batch_size=100).fit(X, y)


def test_batch_callback_reads_each_loss_from_the_history():
    losses = []

    class RecordLoss(Callback):
        def on_batch_end(self, net, **kwargs):
            losses.append(net.history[-1, "batches", -1, "train_loss"])

    model = net(built_in=True, batch_size=100, callbacks=[RecordLoss()])
    assert losses == model.partial_fit(X, y).history[-1, "batches", :, "train_loss"]
    assert len(losses) == math.ceil(len(y) / 100)
