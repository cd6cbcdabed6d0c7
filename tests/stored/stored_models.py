"""The rows and models behind the stored files, which name these classes by path."""

import numpy as np
import pandas as pd


def numbers(n, seed):
    # Unlike a Generator's, a RandomState's stream is the same in every numpy release.
    X = np.random.RandomState(seed).rand(n, 3).round(3)
    return X, np.where((X[:, 0] > 0.5) & (X[:, 1] < 0.6), "yes", "no")


def noisy(n, seed):
    X, y = numbers(n, seed)
    is_wrong = np.random.RandomState(seed + 100).rand(n) < 0.25
    return X, np.where((y == "yes") ^ is_wrong, "yes", "no")


def few(n, seed):
    X, y = numbers(n, seed)
    return np.floor(X * 1.999) * 0.75, y


def frame(n, seed):
    rng = np.random.RandomState(seed)
    port = rng.randint(4, size=n)
    X = pd.DataFrame(
        {
            "age": np.where(rng.rand(n) < 0.2, np.nan, rng.randint(18, 80, n)),
            "fare": rng.rand(n).round(2) * 100,
            "city": rng.choice(["Oslo", "Rome", "Lima", None], n),
            **{f"port_{name}": (port == i).astype(int) for i, name in enumerate("CQS")},
        }
    )
    return X, np.where(Fares().predict_proba(X)[:, 1] > rng.rand(n), "yes", "no")


def every_kind():
    """A frame with a column for each kind of condition."""
    days = pd.date_range("2024-01-01", periods=12, freq="10D")
    return pd.DataFrame(
        {
            "age": [*range(10, 65, 5), None],
            "boxed": pd.Series(range(12), dtype=object),
            "day": days,
            "seen": days.tz_localize("Europe/Oslo"),
            "city": ["Oslo", "Rome", "Lima", None] * 3,
            "flag": [True, False] * 6,
            "band": pd.cut(np.arange(12), [-1, 3, 7, 11]),
            "port_C": [1, 0, 0] * 4,
            "port_S": [0, 1, 0] * 4,
            "is_new": [True, False, False] * 4,
            "is_old": [False, True, False] * 4,
            7: np.arange(12.0),
        }
    )


class Classifier:
    classes_ = np.array(["no", "yes"])

    def predict_proba(self, X):
        score = self.score_of(X)
        return np.column_stack([1 - score, score])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Corner(Classifier):
    def score_of(self, X):
        return np.where((X[:, 0] > 0.5) & (X[:, 1] < 0.6), 0.8, 0.1) + X[:, 0] / 10


class ByHeart(Corner):
    """Like a forest, it is sure of the label of each row that it was trained on."""

    def __init__(self, X, y):
        self.known = dict(
            zip(map(tuple, X.tolist()), (y == "yes").tolist(), strict=True)
        )

    def score_of(self, X):
        vague = 0.25 + super().score_of(X) / 2
        rows = map(tuple, X.tolist())
        return np.array(list(map(self.known.get, rows, vague)), dtype=float)


class Fares(Classifier):
    def score_of(self, X):
        is_high = ~(X["age"] > 50) & (X["port_S"] == 0) & (X["city"] != "Lima")
        return np.where(is_high, 0.8, 0.1) + X["fare"].to_numpy() / 1000


class Slope:
    def predict(self, X):
        return 10 * X[:, 0] - 4 * X[:, 1]


# What each stored explainer was fitted on, and is measured on.
ROWS = {
    "memorised": noisy,
    "few_rows": few,
    "frame": frame,
    "uniform": numbers,
    "regressor": numbers,
}


def timed(n):
    draws = np.random.RandomState(0).randint(300, size=(3, n))
    start = pd.Timestamp("2024", tz="Asia/Tokyo")
    return pd.DataFrame(
        {
            "at": start + pd.to_timedelta(5 * draws[0], "min"),
            "day": (start + pd.to_timedelta(draws[1], "D")).date,
            "wait": pd.to_timedelta(draws[2] % 4, "D"),
        }
    )


class Late:
    classes_ = np.array([False, True])

    def predict_proba(self, X):
        is_late = (X["at"].dt.hour > 11) & (X.day.map(lambda day: day.month) > 3)
        return np.eye(2)[(is_late & (X.wait > pd.Timedelta(0))).to_numpy(int)]


def mixed(n, seed):
    """A frame with each kind of column that the built-in network encodes."""
    X, y = frame(n, seed)
    shops = np.random.RandomState(seed).randint(60, size=n)
    return X.assign(shop=[f"s{shop}" for shop in shops], at=timed(n)["at"]), y


def make_export(row_count, seed):
    """Return a frame of text as exports write it, and labels that depend on it."""
    rng = np.random.RandomState(seed)
    minutes = pd.to_timedelta(rng.randint(400 * 1440, size=row_count), "min")
    times = pd.Timestamp("2024", tz="America/New_York") + minutes
    amounts = rng.lognormal(6.5, 1, row_count).round(2)
    words = rng.choice(["late", "engine", "noise", "paid", "twice"], (row_count, 5))
    X = pd.DataFrame(
        {
            "zoned": times,
            "iso_date": times.strftime("%Y-%m-%d"),
            "iso_offset": [time.isoformat() for time in times],
            "local_date": times.strftime("%d/%m/%Y"),
            "clock": times.time,
            "month": times.tz_localize(None).to_period("M"),
            "amount": [f"{amount:,.2f}" for amount in amounts],
            "weight": np.where(amounts > 300, amounts.astype(str), "n/a"),
            "code": [f"{code:03d}" for code in rng.randint(12, size=row_count)],
            "plan": rng.choice(["free", "Free", "team "], row_count),
            "remarks": [" ".join(row) for row in words],
            "empty": None,
        }
    )
    return X, np.where((times.hour < 9) | (amounts > 1500), "yes", "no")


def make_wide(row_count, seed):
    """Return a matrix of 300 mostly zero columns, and labels."""
    X = (np.random.RandomState(seed).rand(row_count, 300) < 0.03).astype(float)
    return X, np.where(X[:, :20].any(axis=1), "yes", "no")


class TextReader(Classifier):
    """Scores the text columns of ``make_export`` by their exact values."""

    def score_of(self, X):
        is_high = X["code"].isin(["001", "002"]) | (X["iso_date"] < "2024-02-01")
        return np.where(is_high, 0.8, 0.1)
