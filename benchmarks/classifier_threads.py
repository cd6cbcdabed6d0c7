"""Time a fit with the default threads against one, on an idle and on a busy machine.

Run it without ``--jobs``. The busy machine has one more process, in an endless loop.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks import lenet, tables
from benchmarks.classifier_speed import perceptron
from benchmarks.runs import Job, grid, parser, run_all, show, timed
from skhv import HypervolumeNetClassifier

CASES = ["digits", "credit_data", "small module", "LeNet"]


@contextmanager
def run_busy_process(is_busy: bool) -> Iterator[None]:
    """Keep one core busy within the block, if ``is_busy``."""
    code = "while True: pass" if is_busy else ""
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            yield
        finally:
            process.kill()


def create_case(case: str) -> tuple[HypervolumeNetClassifier, object, np.ndarray]:
    """Return a classifier and its training rows."""
    net = HypervolumeNetClassifier(random_state=0)
    if case in tables.TABLES:
        return net, *tables.load(case)
    shape = (1, 28, 28) if case == "LeNet" else (30,)
    X = np.random.default_rng(0).random((2400, *shape), np.float32)
    first_values = X.reshape(len(X), -1)[:, 0]
    if case == "LeNet":
        net.set_params(module=lenet.LeNet, max_epochs=2)
        return net, X, (10 * first_values).astype(int)
    net.set_params(module=perceptron([256, 256]), max_epochs=10)
    return net, X, first_values > 0.5


def measure_threads(case: str, is_busy: bool, round_count: int) -> Job:
    """Return the median times with one thread and with one for each core."""
    net, X, y = create_case(case)
    thread_counts = [1, os.cpu_count() or 1]
    seconds = np.zeros((round_count, 2))
    original_count = torch.get_num_threads()
    with run_busy_process(is_busy):
        for round_index, index in np.ndindex(seconds.shape):
            with threadpool_limits(thread_counts[index]):
                torch.set_num_threads(thread_counts[index])
                seconds[round_index, index] = timed(lambda: net.fit(X, y))[1]
    torch.set_num_threads(original_count)
    one_thread, default = np.median(seconds, axis=0)
    return {
        "one thread, s": one_thread,
        "default against one thread": default / one_thread,
        "accuracy": net.score(X, y),
    }


def main(argv: Sequence[str] | None = None) -> None:
    """Run the timings and print them."""
    args = parser(__doc__).parse_args(argv)
    jobs = grid(case=CASES, is_busy=[False, True], round_count=[5])
    if args.quick:
        jobs = grid(case=["ais"], is_busy=[True], round_count=[1])
    runs = run_all("classifier_threads", measure_threads, jobs, args)
    show("Threads", runs.drop(columns="round_count").set_index(["case", "is_busy"]), 2)


if __name__ == "__main__":
    main()
