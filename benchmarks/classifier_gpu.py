"""Time a default fit on a large table, on a GPU and on one CPU thread."""

from collections.abc import Sequence

import torch
from sklearn.metrics import log_loss
from skorch.callbacks import Callback

from benchmarks import tables
from benchmarks.classifier_limits import make
from benchmarks.runs import Job, grid, parser, run_all, show, timed
from skhv import HypervolumeNetClassifier

ROW_COUNT = 300_000
TEST_ROW_COUNT = 25_000


class BatchListener(Callback):
    """A batch-level callback, with which every step synchronizes with the host."""

    def on_batch_end(self, net: HypervolumeNetClassifier, **kwargs: object) -> None:
        """Do nothing."""


MODES = {
    "cpu": {"device": "cpu"},
    "cuda": {"device": "cuda"},
    "cuda, batch callback": {"device": "cuda", "callbacks": [BatchListener()]},
}


def measure_fit(table: str, mode: str, row_count: int, seed: int) -> Job:
    """Time a fit, after a small one that loads the libraries and the GPU's kernels."""
    if table == "flights":
        X, y = tables.load(table)
    else:
        X, y = make(table, row_count + TEST_ROW_COUNT)
    torch.set_num_threads(1)
    net = HypervolumeNetClassifier(max_epochs=1, random_state=seed, **MODES[mode])
    net.fit(X[: row_count // 10], y[: row_count // 10]).set_params(max_epochs=200)
    _, seconds = timed(lambda: net.fit(X[:row_count], y[:row_count]))
    probabilities = net.predict_proba(X[-TEST_ROW_COUNT:])
    return {
        "seconds": seconds,
        "epochs": net.n_iter_,
        "seconds an epoch": sum(net.history[:, "dur"]) / net.n_iter_,
        "log loss": log_loss(y[-TEST_ROW_COUNT:], probabilities),
    }


def main(argv: Sequence[str] | None = None) -> None:
    """Run the fits and print their means."""
    options = parser(__doc__)
    options.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    options.add_argument("--seeds", type=int, default=3)
    args = options.parse_args(argv)
    jobs = grid(
        seed=range(1 if args.quick else args.seeds),
        table=["20 columns"] if args.quick else ["20 columns", "flights"],
        mode=args.modes,
        row_count=[500 if args.quick else ROW_COUNT],
    )
    results = run_all("classifier_gpu", measure_fit, jobs, args)
    means = (
        results.drop(columns=["seed", "row_count"]).groupby(["table", "mode"]).mean()
    )
    show("A default fit", means, 4)


if __name__ == "__main__":
    main()
