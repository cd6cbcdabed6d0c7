"""Time a default fit, without labels and with them."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks import models, releases
from benchmarks.runs import Job, geometric_mean, grid, parser, run_all, show, timed
from benchmarks.scaling import Softmax, make

SHAPES = ["200×20", "1000×20", "10000×20", "1000000×20", "10000×100", "10000×1000"]
MANY_CLASSES = "10000×20×100"


def measure(data: str, model: str, version: str) -> Job:
    """Return the best of three times, in milliseconds."""
    if model == "linear":
        rows, columns, classes, *_ = [*map(int, data.split("×")), 2]
        X = make(rows, columns, classes)[0]
        fitted = Softmax(columns, classes)
        noise = np.random.default_rng(0).gumbel(size=(rows, classes))
        y = fitted.classes_[(np.log(fitted.predict_proba(X)) + noise).argmax(axis=1)]
        label = None
    else:
        case = models.case(data, model, 0)
        X, y, fitted, label = case.explain, case.y_explain, case.model, case.label
    explainer = releases.load(version).DomainExplainer(
        fitted, target_class=label, random_state=0
    )

    def time_fit(labels: np.ndarray | None) -> float:
        count = 1 if data == MANY_CLASSES else 3
        return 1000 * min(
            timed(lambda: explainer.fit(X, labels))[1] for _ in range(count)
        )

    with warnings.catch_warnings(action="ignore"):
        result = {"fit": time_fit(None), "fit with y": time_fit(y)}
    return result | {"rules": len(explainer.domains_)}


def main(argv: Sequence[str] | None = None) -> None:
    """Time each case and print the table."""
    options = parser(__doc__)
    releases.add_option(options)
    args = options.parse_args(argv)
    shapes = SHAPES[:1] if args.quick else [*SHAPES, MANY_CLASSES]
    jobs = grid(data=shapes, model=["linear"], version=args.versions)
    if not args.quick:
        jobs += grid(data=models.TABLES, model=models.MODELS, version=args.versions)
    runs = run_all("explainer_speed", measure, jobs, args)
    table = runs.pivot_table(
        ["fit", "fit with y"], ["data", "model"], "version", sort=False
    )
    show("Milliseconds", table, 1)
    for version in set(args.versions) - {releases.CURRENT}:
        ours, theirs = (
            table.xs(v, axis=1, level=1) for v in (releases.CURRENT, version)
        )
        summary = pd.DataFrame(ours / theirs).agg([geometric_mean, "max"])
        show(f"Time against {version}", summary, 2)


if __name__ == "__main__":
    main()
