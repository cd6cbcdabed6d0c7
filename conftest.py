import matplotlib
import pytest
import torch
from hypothesis import settings
from matplotlib import pyplot
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")
# The tests run in several processes, which would otherwise fight over the cores.
torch.set_num_threads(1)
threadpool_limits(1)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _fresh_state():
    torch.manual_seed(0)
    yield
    pyplot.close("all")
