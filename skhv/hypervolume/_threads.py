"""Limiting threads where they cannot make training faster."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch.utils.flop_counter import FlopCounterMode

# Threads synchronize after every operation, which on a busy core takes a time slice of
# the scheduler. A forward pass of this size takes several slices.
_MIN_PARALLEL_FLOPS = 5e8


@contextmanager
def create_flop_counter() -> Iterator[FlopCounterMode]:
    """Count the operations of torch's matrix products within the block."""
    formulas = {torch.ops.aten.mkldnn_rnn_layer: _count_lstm_flops}
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    with warnings.catch_warnings(), counter:
        # A compiled module warns about the counter's hooks, which the total ignores.
        warnings.filterwarnings("ignore", ".*when there are global hooks on modules")
        yield counter


@contextmanager
def limit_torch_threads(forward_flops: float) -> Iterator[None]:
    """Run torch on one thread, unless a batch's forward pass is large.

    The choice does not depend on timings, since the thread count affects rounding.
    """
    thread_count = torch.get_num_threads()
    if forward_flops < _MIN_PARALLEL_FLOPS:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def limit_blas_threads() -> Any:
    """Return a context in which numpy's and scipy's small products use one thread."""
    return _get_controller().limit(limits=1, user_api="blas")


def _count_lstm_flops(input_shape: Any, *shapes: Any, **kwargs: Any) -> int:
    """Count an LSTM layer on the CPU, for which torch has no formula."""
    return 2 * math.prod(input_shape[:2]) * sum(map(math.prod, shapes[:2]))


@cache
def _get_controller() -> ThreadpoolController:
    return ThreadpoolController()  # it takes milliseconds to list the libraries
