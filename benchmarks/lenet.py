"""The hypervolume paper's LeNet on MNIST: one training run, and a paired comparison."""

import argparse
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import ttest_rel
from sklearn.datasets import fetch_openml
from skorch.callbacks import Callback
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample

from benchmarks import runs
from benchmarks.runs import Job
from skhv import HypervolumeNetClassifier

# Turns a job's entries, less its seed, into the classifier's parameters.
Recipe = Callable[..., dict[str, Any]]


class LeNet(nn.Module):
    """The paper's network. Pooling before ReLU gives the same values, sooner."""

    def __init__(self, bfloat16: bool = False, distortion: float = 0.0) -> None:
        """Build the layers. The last stays in float32, since its losses are ranked."""
        super().__init__()
        self.bfloat16, self.distortion = bfloat16, distortion
        self.hidden = nn.Sequential(
            *(nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Dropout(0.5)),
        ).to(memory_format=torch.channels_last)
        self.output = nn.Linear(500, 10)

    def forward(self, images: Tensor) -> Tensor:
        """Return the logits."""
        if self.training and self.distortion:
            images = distort(images, self.distortion)
        with torch.autocast(images.device.type, torch.bfloat16, self.bfloat16):
            hidden = self.hidden(images)
        return self.output(hidden.float())


class TestErrors(Callback):
    """Record the test errors of each epoch. Nothing is chosen by them."""

    def __init__(self, X: Tensor, y: np.ndarray) -> None:
        """Keep the test rows."""
        self.X, self.y = X, y

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Count the errors."""
        net.history.record("test_errors", int((net.predict(self.X) != self.y).sum()))


def distort(images: Tensor, amount: float) -> Tensor:
    """Warp each image by an affine map with entries within ``amount`` of identity."""
    noise = images.new_empty(len(images), 2, 3).uniform_(-amount, amount)
    maps = noise + torch.eye(2, 3, device=images.device)
    points = affine_grid(maps, list(images.shape), align_corners=False)
    return grid_sample(images, points, align_corners=False)


@cache
def load(path: str | None, device: str, step: int) -> list[tuple[Tensor, np.ndarray]]:
    """Return 50,000 training, 10,000 validation and 10,000 test images, thinned."""
    if path is None:
        X, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
    else:
        with np.load(path) as file:
            X, y = (
                np.concatenate([file[f"{v}_train"], file[f"{v}_test"]]) for v in "xy"
            )
    images = torch.tensor(X, device=device).float().div_(255).view(-1, 1, 28, 28)
    cuts = np.array([0, 5, 6, 7]) * len(y) // 7
    parts = [slice(cuts[i], cuts[i + 1], step) for i in range(3)]
    return [(images[part], y[part].astype(int)) for part in parts]


def parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the options of a benchmark that trains LeNet."""
    options = runs.parser(description)
    options.add_argument("--data", help="an .npz file; without it, MNIST is downloaded")
    options.add_argument("--device", default="cpu")
    options.add_argument("--bfloat16", action="store_true", help="mixed precision")
    options.add_argument("--seeds", type=int, default=10)
    return options


def train_all(
    name: str, recipe: Recipe, jobs: Sequence[Job], args: argparse.Namespace
) -> pd.DataFrame:
    """Train a network for each job that has no result yet, and return all results."""
    # In the job, so that a resumed run does not mix devices or precisions.
    jobs = [job | {"device": args.device, "bfloat16": args.bfloat16} for job in jobs]
    return runs.run_all(name, partial(_train, recipe, args), jobs, args)


def compare(results: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Return each recipe's errors, and a paired t-test against the first's."""
    recipes = results.groupby(by, sort=False, dropna=False)
    table = recipes["test errors"].agg(["count", "mean", "std"])
    table["validation"] = recipes["validation errors"].mean()
    errors = [part.set_index("seed")["test errors"] for _, part in recipes]
    pairs = [errors[0].align(other, join="inner") for other in errors]
    table["fewer, %"] = [
        100 * (1 - other.mean() / base.mean()) for base, other in pairs
    ]
    table["p"] = [
        ttest_rel(base, other).pvalue if (base - other).nunique() > 1 else np.nan
        for base, other in pairs
    ]
    return table


def _train(
    recipe: Recipe,
    args: argparse.Namespace,
    seed: int,
    device: str,
    bfloat16: bool,
    **choices: Any,
) -> Job:
    torch.backends.cudnn.benchmark = True
    train, valid, test = load(args.data, device, 50 if args.quick else 1)
    settings = recipe(**choices) | ({"max_epochs": 2} if args.quick else {})
    settings["callbacks"].append(TestErrors(*test))
    net = HypervolumeNetClassifier(
        LeNet,
        module__bfloat16=bfloat16,
        optimizer=torch.optim.SGD,
        optimizer__momentum=0.9,
        optimizer__fused=True,
        batch_size=500,
        iterator_valid__batch_size=500 if device == "cpu" else 5000,
        early_stopping=False,
        device=device,
        random_state=seed,
        **settings,
    )
    _, seconds = runs.timed(lambda: net.fit(*train, X_val=valid[0], y_val=valid[1]))
    valid_errors = [
        round((1 - right) * len(valid[1])) for right in net.history[:, "valid_acc"]
    ]
    curve = net.history[:, "test_errors"]
    return {
        "validation errors": min(valid_errors),
        "test errors": curve[int(np.argmin(valid_errors))],
        "curve": curve,
        "seconds": seconds,
    }
