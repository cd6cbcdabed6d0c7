import numpy as np
import pytest
import torch
from skorch.callbacks import Callback
from torch import nn

from skhv import HypervolumeNetClassifier


@pytest.fixture(autouse=True)
def _use_two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


class ThreadCounter(Callback):
    def on_epoch_end(self, net, **kwargs):
        net.history.record("threads", torch.get_num_threads())


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 256, batch_first=True)

    def forward(self, X):
        return self.lstm(X[:, None].expand(-1, 32, -1))[0][:, -1, :3]


@pytest.mark.parametrize(
    ("module", "expected"), [(None, 1), (nn.Linear(4, 3), 1), (Recurrent, 2)]
)
def test_only_large_modules_train_on_several_threads(data, module, expected):
    X, y = data
    net = HypervolumeNetClassifier(module, max_epochs=1, callbacks=[ThreadCounter()])
    net.set_params(batch_size=-1).fit(X[:60], y[:60]).partial_fit(X[:60], y[:60])
    assert net.history[:, "threads"] == [expected, expected]
    assert torch.get_num_threads() == 2


def test_thread_count_is_restored_after_an_error(net, data):
    with pytest.raises(ValueError, match="became nan"):
        net.set_params(loss=lambda logits, target: logits[:, 0] * np.nan).fit(*data)
    assert torch.get_num_threads() == 2
