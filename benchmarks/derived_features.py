"""Find rules on hours, weekdays and words, and time a fit on free text.

``--data`` is a CSV file of reviews, whose first column is the text and whose last is
the label. The timing is skipped without it.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.runs import Job, grid, parser, run_all, show, timed
from skhv import DomainExplainer, RuleListClassifier

ROW_COUNT = 3000
VOCABULARY = np.array([f"word{rank}" for rank in range(1, 3001)])
ZIPF_WEIGHTS = 1 / np.arange(1, len(VOCABULARY) + 1)
# The rate of the class inside a planted rule, and outside it.
RATES = {"strong": (0.7, 0.1), "weak": (0.4, 0.1)}
NOISE_RATES = {"balanced": 0.5, "rare": 0.03}
MIN_OVERLAP = 0.9


def make_table(row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return two years of zoned times, sentences of Zipf's law, and four columns."""
    seconds = pd.to_timedelta(rng.integers(730 * 86_400, size=row_count), "s")
    words = rng.choice(VOCABULARY, (row_count, 20), p=ZIPF_WEIGHTS / ZIPF_WEIGHTS.sum())
    lengths = rng.integers(5, 21, row_count)
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2023-01-01", tz="America/Chicago") + seconds,
            "text": [" ".join(row[:n]) for row, n in zip(words, lengths, strict=True)],
            "amount": rng.lognormal(4, 1, row_count).round(2),
            "age": rng.integers(18, 80, row_count),
            "region": rng.choice(list("ABCDEF"), row_count),
            "is_new": rng.random(row_count) < 0.3,
        }
    )


def select_planted_rows(X: pd.DataFrame, feature: str, seed: int) -> np.ndarray:
    """Return the rows of a random rule: 3 to 8 hours, 1 or 2 days, or one word."""
    rng = np.random.default_rng(seed)
    if feature == "hour":  # which may wrap around midnight
        inside = (X["time"].dt.hour - rng.integers(24)) % 24 < rng.integers(3, 9)
    elif feature == "weekday":
        inside = X["time"].dt.day_of_week.isin(rng.integers(7, size=2))
    else:  # in 3% to 14% of the rows
        inside = X["text"].str.contains(rf"\b{VOCABULARY[rng.integers(9, 45)]}\b")
    return inside.to_numpy(bool)


def measure_planted(feature: str, strength: str, seed: int) -> Job:
    """Return the overlap of the first rule with the planted one, on new rows."""
    rng = np.random.default_rng([1, seed])
    X = make_table(ROW_COUNT, rng)
    rates = np.where(select_planted_rows(X, feature, seed), *RATES[strength])
    with warnings.catch_warnings(action="ignore"):
        explainer = DomainExplainer(random_state=seed)
        domains = explainer.fit(X, rng.random(ROW_COUNT) < rates).domains_
    fresh = make_table(ROW_COUNT, rng)
    expected = select_planted_rows(fresh, feature, seed)
    found = domains[0].contains(fresh) if domains else np.zeros_like(expected)
    return {"overlap": (found & expected).sum() / (found | expected).sum()}


def measure_noise(labels: str, seed: int) -> Job:
    """Return whether each estimator gives a rule for labels that are random."""
    rng = np.random.default_rng([2, seed])
    X = make_table(ROW_COUNT, rng)
    y = rng.random(ROW_COUNT) < NOISE_RATES[labels]
    with warnings.catch_warnings(action="ignore"):
        domains = DomainExplainer(random_state=seed).fit(X, y).domains_
    rules = RuleListClassifier(random_state=seed).fit(X, y).rules_
    return {"explainer": bool(domains), "rule list": bool(rules)}


def measure_text_time(path: str, explained: str) -> Job:
    """Return the best of five times of ``fit``, and of one ``TfidfVectorizer.fit``."""
    reviews = pd.read_csv(path)
    X = reviews.iloc[:, :1]
    y = reviews.iloc[:, -1]
    model = None
    if explained == "TF-IDF model":
        encoder = make_column_transformer((TfidfVectorizer(), X.columns[0]))
        model = make_pipeline(encoder, LogisticRegression()).fit(X, y)
    calls = {
        "fit": lambda: DomainExplainer(model, random_state=0).fit(X, y),
        "TfidfVectorizer.fit": lambda: TfidfVectorizer().fit(X.iloc[:, 0]),
    }
    seconds = [{name: timed(calls[name])[1] for name in calls} for _ in range(5)]
    return pd.DataFrame(seconds).min().to_dict()


def main(argv: Sequence[str] | None = None) -> None:
    """Run the three parts, and print their tables."""
    options = parser(__doc__)
    options.add_argument("--data", help="a CSV file of reviews")
    options.add_argument("--seeds", type=int, default=200)
    options.add_argument("--first-seed", type=int, default=1000)
    args = options.parse_args(argv)
    seeds = range(args.first_seed, args.first_seed + (1 if args.quick else args.seeds))

    jobs = grid(feature=["hour", "weekday", "word"], strength=RATES, seed=seeds)
    planted = run_all("derived_features", measure_planted, jobs, args)
    planted["found"] = planted["overlap"] >= MIN_OVERLAP
    show("Planted rules found", planted.pivot_table("found", "feature", "strength"))

    noise = run_all(
        "derived_noise", measure_noise, grid(labels=NOISE_RATES, seed=seeds), args
    )
    show(
        "Runs on noise with a rule", noise.drop(columns="seed").groupby("labels").mean()
    )

    if args.data is not None:
        jobs = grid(path=[args.data], explained=["labels", "TF-IDF model"])
        times = run_all("derived_time", measure_text_time, jobs, args)
        times["ratio"] = times["fit"] / times["TfidfVectorizer.fit"]
        show("Seconds", times.drop(columns="path").set_index("explained"), 2)


if __name__ == "__main__":
    main()
