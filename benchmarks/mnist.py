"""The hypervolume paper's MNIST experiment: its Table 1 and Figure 1."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot

from benchmarks import lenet
from benchmarks.runs import grid, show
from skhv import PlateauXiScheduler

SCHEDULES = ["constant", "then_mean", "steps", "steps_then_mean"]
PAPER = dict(zip([None, *SCHEDULES], [80.8, 67.5, 64.2, 62.9, 63.4], strict=True))
TICKS = [50, 60, 80, 100, 200, 400, 800]


def protocol(xi: float, schedule: str | None, lr: float) -> dict[str, Any]:
    """Return the paper's protocol. It trains only if the momentum is damped."""
    plateau = PlateauXiScheduler(
        schedule or "constant", monitor="valid_acc", patience=20
    )
    settings = {"xi": xi, "lr": lr, "max_epochs": 200, "clip_norm": None}
    return settings | {"optimizer__dampening": 0.9, "callbacks": [plateau]}


def draw(runs: pd.DataFrame, path: Path) -> None:
    """Draw Figure 1: mean test errors by epoch, for each schedule and starting ξ."""
    schedules = runs["schedule"].dropna().unique()
    figure, axes = pyplot.subplots(
        1,
        len(schedules),
        figsize=(4 + 3 * len(schedules), 3.6),
        sharey=True,
        squeeze=False,
        layout="constrained",
    )
    for ax, schedule in zip(axes.flat, schedules, strict=True):
        shown = runs[(runs["schedule"] == schedule) | runs["schedule"].isna()]
        for xi, part in shown.groupby("xi"):
            curve = np.mean(part["curve"].tolist(), axis=0)
            style = {"label": f"ξ₀ = {xi:g}"}
            if xi == np.inf:
                style = {"label": "mean loss", "color": "black"}
            ax.plot(np.arange(1, len(curve) + 1), curve, linewidth=1, **style)
        ax.set(title=schedule, xlabel="epoch", yscale="log", ylim=(50, 800))
        ax.set_yticks(TICKS, map(str, TICKS))
        ax.minorticks_off()
        ax.grid(axis="y", alpha=0.3)
    axes[0, 0].set_ylabel("test errors in 10,000")
    axes[0, -1].legend()
    figure.savefig(path, dpi=110)
    pyplot.close(figure)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the protocol, print its tables and draw its figure."""
    options = lenet.parser(__doc__)
    options.add_argument("--schedules", nargs="+", default=SCHEDULES, choices=SCHEDULES)
    options.add_argument(
        "--xi", type=float, nargs="*", default=[-4, -2, -1, 0], help="other ξ₀"
    )
    options.add_argument("--figure-seeds", type=int, default=1, help="for other ξ₀")
    options.add_argument("--lr", type=float, default=0.1, help="the first rate")
    args = options.parse_args(argv)

    rows = [
        {"xi": -3.0 if schedule else np.inf, "schedule": schedule}
        for schedule in [None, *args.schedules]
    ]
    seeds = range(2 if args.quick else args.seeds)
    jobs = [row | {"seed": seed, "lr": args.lr} for seed in seeds for row in rows]
    runs = lenet.train_all("mnist", protocol, jobs, args)
    table = lenet.compare(runs, ["xi", "schedule"])
    show("Table 1", table.assign(paper=[PAPER[row["schedule"]] for row in rows]), 4)

    others = [] if args.quick else list(map(float, args.xi))
    jobs += grid(
        seed=range(args.figure_seeds), xi=others, schedule=args.schedules, lr=[args.lr]
    )
    runs = lenet.train_all("mnist", protocol, jobs, args)
    show("Figure 1", runs.pivot_table("test errors", "xi", "schedule"), 1)
    draw(runs, args.out / "mnist.png")


if __name__ == "__main__":
    main()
