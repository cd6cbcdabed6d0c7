"""What the benchmarks share: their command line, resumable runs and summaries."""

import argparse
import json
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

Job = dict[str, Any]


def parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the options that every benchmark has."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--quick", action="store_true", help="a run of seconds")
    options.add_argument("--jobs", type=int, default=1, help="worker processes")
    options.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).parent / "results",
        help="where results are kept; a rerun does only what is missing there",
    )
    return options


def grid(**axes: Iterable[Any]) -> list[Job]:
    """Return a job for each combination of the values."""
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def run_all(
    name: str,
    measure: Callable[..., Job],
    jobs: Sequence[Job],
    args: argparse.Namespace,
) -> pd.DataFrame:
    """Return ``measure(**job)`` for each job, each on one thread and done only once."""
    args.out.mkdir(parents=True, exist_ok=True)
    path = args.out / f"{name}{'-quick' if args.quick else ''}.jsonl"
    path.touch()
    # An interruption can leave the last line unfinished.
    text = path.read_text().rpartition("\n")[0]
    path.write_text(text and text + "\n")
    done = {_key(r["job"]): r["result"] for r in map(json.loads, text.splitlines())}
    missing = [job for job in jobs if _key(job) not in done]
    work = Parallel(args.jobs, return_as="generator_unordered", batch_size=1)
    for job, result in work(delayed(_on_one_thread)(measure, job) for job in missing):
        done[_key(job)] = result
        with path.open("a") as file:
            print(json.dumps({"job": job, "result": result}, default=float), file=file)
    return pd.DataFrame([job | done[_key(job)] for job in jobs])


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """Return a call's result, and the seconds that it took."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def geometric_mean(values: Any) -> float:
    """Return the geometric mean, in which ratios of 2 and 1/2 cancel."""
    return float(np.exp(np.mean(np.log(np.asarray(values, dtype=float)))))


def show(title: str, table: pd.DataFrame | pd.Series, digits: int = 3) -> None:
    """Print a table as Markdown."""
    print(f"\n{title}\n\n{table.round(digits).to_markdown()}")


def _key(job: Job) -> str:
    return json.dumps(job, sort_keys=True)


def _on_one_thread(measure: Callable[..., Job], job: Job) -> tuple[Job, Job]:
    with threadpool_limits(1):
        return job, measure(**job)
