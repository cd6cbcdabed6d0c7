"""The best 50-epoch recipes for the paper's LeNet, with and without the hypervolume.

Both losses get the same candidates, chosen among on the validation rows, so that ξ gets
no credit for what a learning rate does.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from skorch.callbacks import LRScheduler
from torch.optim.lr_scheduler import OneCycleLR

from benchmarks import lenet
from benchmarks.runs import grid, show
from skhv import EpochXiScheduler

EPOCHS = 50
STEPS_IN_EPOCH = 100
SEARCH_SEED = 100
CANDIDATES = [
    *grid(distortion=[0.15], lr=[0.1], decay=[5e-4], smoothing=[0.0, 0.1]),
    *grid(distortion=[0.15], lr=[0.3], decay=[1e-4], smoothing=[0.0, 0.1]),
    *grid(distortion=[0.0], lr=[0.1], decay=[5e-4], smoothing=[0.1]),
]


def recipe(
    xi: float, distortion: float, lr: float, decay: float, smoothing: float
) -> dict[str, Any]:
    """Return one cycle of clipped Nesterov steps, at a constant ξ."""
    cycle = LRScheduler(
        OneCycleLR,
        step_every="batch",
        max_lr=lr,
        total_steps=EPOCHS * STEPS_IN_EPOCH,
        pct_start=0.1,
        cycle_momentum=False,
    )
    return {
        "xi": xi,
        "max_epochs": EPOCHS,
        "clip_norm": 0.5,
        "label_smoothing": smoothing,
        "module__distortion": distortion,
        "optimizer__nesterov": True,
        "optimizer__weight_decay": decay,
        "callbacks": [cycle, EpochXiScheduler([xi])],
    }


def main(argv: Sequence[str] | None = None) -> None:
    """Search on one seed, run the winners afresh on others, and print the tables."""
    options = lenet.parser(__doc__)
    options.add_argument("--xi", type=float, nargs="+", default=[-1.0], help="finite ξ")
    args = options.parse_args(argv)

    def train(recipes: pd.DataFrame, seeds: Sequence[int]) -> pd.DataFrame:
        rows = recipes.to_dict("records")
        jobs = [row | {"seed": seed} for seed in seeds for row in rows]
        return lenet.train_all("mnist_recipes", recipe, jobs, args)

    candidates = pd.DataFrame(CANDIDATES[-1:] if args.quick else CANDIDATES)
    recipes = candidates.merge(pd.Series([np.inf, *args.xi], name="xi"), "cross")
    search = train(recipes, [SEARCH_SEED])
    show("Search", search.pivot_table("validation errors", list(candidates), "xi"))

    arms = search.groupby(["distortion", search["xi"] < np.inf])
    winners = recipes.loc[arms["validation errors"].idxmin()]
    finals = train(winners, range(2 if args.quick else args.seeds))
    for distortion, part in finals.groupby("distortion"):
        title = f"The best recipes at distortion {distortion}"
        show(title, lenet.compare(part, list(recipes)[1:]), 4)


if __name__ == "__main__":
    main()
