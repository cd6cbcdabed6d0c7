"""The reported figures against what the same boxes show on many new rows."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from skhv import DomainExplainer


def draw(n, seed, intercept=-1.0, slope=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 6))
    return X, rng.random(n) < expit(intercept + slope * X @ [1.2, 1, 0.5, 0.3, 0, 0])


NEW = draw(40_000, seed=999)[0]


def first_box(model, X, y=None, seed=0, groups=None, **params):
    explainer = DomainExplainer(model, n_domains=1, random_state=seed, **params)
    return explainer.fit(X, y, groups=groups).domains_[0]


def new_scores(model, domain, new=NEW):
    return model.predict_proba(new[domain.contains(new)])[:, 1]


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def test_small_tables_give_unbiased_figures():
    model, runs = LogisticRegression().fit(*draw(2000, seed=998)), []
    for seed in range(60):
        X = draw(150, seed)[0]
        domain = first_box(model, X, seed=seed)
        truth, own = new_scores(model, domain), new_scores(model, domain, X)
        runs.append(
            {
                "mean": domain.mean - truth.mean(),
                "plain mean": own.mean() - truth.mean(),
                "precision": domain.precision - np.mean(truth > 0.5),
                "plain precision": np.mean(own > 0.5) - np.mean(truth > 0.5),
                "holds": holds(domain.mean_interval, truth.mean()),
            }
        )
    average = pd.DataFrame(runs).mean()
    assert abs(average["mean"]) < 0.012 < 0.025 < average["plain mean"]
    assert abs(average["precision"]) < 0.03 < 0.06 < average["plain precision"]
    assert average["holds"] >= 0.9


def test_boxes_said_to_meet_a_threshold_do():
    model = LogisticRegression().fit(*draw(2000, seed=998))
    boxes = [
        first_box(model, draw(500, s)[0], seed=s, threshold=0.55) for s in range(30)
    ]
    means = np.array([new_scores(model, box).mean() for box in boxes])
    assert np.mean(means >= 0.55) >= 0.85
    assert np.median(means) < 0.6


@pytest.mark.parametrize("power", [1, 30], ids=["flat", "skewed"])
@pytest.mark.parametrize("group_size", [1, 10])
def test_noise_gives_no_box(explain, power, group_size):
    n_found = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        groups = np.arange(300) // group_size
        X = rng.random((300, 5))[groups]
        X[:, 1:] += rng.normal(0, 0.01, (300, 4))
        with warnings.catch_warnings(record=True, action="always") as caught:
            explainer = explain(
                lambda X: (1e6 * X[:, 0] % 1) ** power + X.sum(axis=1) / 1e3 % 1e-3,
                X,
                groups=groups,
            )
        assert bool(explainer.domains_) != any(
            "chance" in str(w.message) for w in caught
        )
        n_found += bool(explainer.domains_)
    assert n_found <= 2


def test_a_forests_own_rows_give_the_figures_of_new_rows():
    excess, plain = [], []
    for seed in range(4):
        X, y = draw(1000, seed)
        forest = RandomForestClassifier(30, random_state=0).fit(X, y)
        explainer = DomainExplainer(forest, n_domains=1, threshold=0.7, random_state=0)
        assert not explainer.fit(NEW[:1000]).memorised_
        assert explainer.fit(X).memorised_
        domain = explainer.domains_[0]
        truth = new_scores(forest, domain).mean()
        assert holds(domain.mean_interval, truth)
        excess.append(domain.mean - truth)
        plain.append(new_scores(forest, domain, X).mean() - truth)
    assert abs(np.mean(excess)) < 0.015 < np.mean(plain)


def test_a_booster_of_a_rare_class_on_its_own_rows():
    for seed in range(3):
        X, y = draw(3000, seed, intercept=-4.5)
        model = LGBMClassifier(verbose=-1, n_jobs=1).fit(X, y)
        domain = first_box(model, X, y, seed)
        truth = new_scores(model, domain)
        assert (
            0 <= domain.mean_interval[0] <= domain.mean <= domain.mean_interval[1] <= 1
        )
        assert domain.overall_mean < domain.mean
        assert holds(domain.mean_interval, truth.mean())
        assert domain.precision == pytest.approx(np.mean(truth > 0.5), abs=0.15)


def test_a_target_encoder_on_its_own_rows():
    pytest.importorskip("sklearn", minversion="1.9")  # for a splitter as cv
    effects = np.random.default_rng(0).normal(0, 1.5, 2500)

    def with_zip(n, seed):
        rng = np.random.default_rng(seed)
        a, codes = rng.normal(size=n), rng.integers(2500, size=n)
        X = pd.DataFrame({"zip": [f"z{code}" for code in codes], "a": a})
        return X, rng.random(n) < expit(a - 1 + effects[codes])

    (X, y), (new, _) = with_zip(8000, 1), with_zip(40_000, 2)
    encode = make_column_transformer(
        (TargetEncoder(cv=KFold()), ["zip"]), remainder="passthrough"
    )
    model = make_pipeline(encode, LogisticRegression()).fit(X, y)
    domain = first_box(model, X, y, held_out=False)
    truth = new_scores(model, domain, new).mean()
    assert holds(domain.mean_interval, truth)
    assert new_scores(model, domain, X).mean() > truth + 0.015


def test_new_rows_on_a_curve_or_a_grid_are_not_taken_for_memorised(explain):
    def curve(n, seed):
        t = np.random.default_rng(seed).random(n)
        return np.sin(2 * np.pi * np.outer(t, range(1, 7)) + range(6)), np.sin(
            40 * t
        ) > 0

    forest = RandomForestClassifier(20, random_state=0).fit(*curve(400, 0))
    assert not DomainExplainer(forest, random_state=0).fit(*curve(1000, 1)).memorised_
    grid = np.indices((6, 5, 4)).reshape(3, -1).T
    assert not explain(lambda X: X.prod(axis=1) / 60, grid).memorised_


@pytest.mark.parametrize("seed", range(4))
def test_one_memorized_positive_row_gives_no_box(seed):
    X = draw(1000, seed)[0]
    y = np.arange(1000) == X[:, 0].argsort()[-100]
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(X, y)
    with pytest.warns(UserWarning, match="more than chance"):
        assert not DomainExplainer(model, random_state=0).fit(X, y).domains_


def test_a_rare_event_on_new_rows_is_not_taken_for_memorised(explain):
    X = np.random.default_rng(0).random((400, 2))
    with warnings.catch_warnings(action="ignore"):
        explainer = explain(lambda X: expit(200 * (X.min(axis=1) - 0.92)), X)
    assert not explainer.memorised_


def test_weights_do_not_look_like_memorising(explain):
    X = np.random.default_rng(0).random((3000, 2))
    assert not explain(
        lambda X: X[:, 0] ** 8, X, None, 1 + 49 * (X[:, 0] > 0.9)
    ).memorised_


def test_random_labels_that_were_trained_on_show_no_lift():
    X, y = draw(3000, 0, intercept=-3, slope=0)
    model = LGBMClassifier(num_leaves=6, verbose=-1, n_jobs=1).fit(X, y)
    explainer = DomainExplainer(model, random_state=0).fit(X, y)
    domain = explainer.domains_[0]
    assert y[domain.contains(X)].mean() > 1.3 * y.mean()
    assert domain.observed_rate == pytest.approx(y.mean())
    assert holds(domain.observed_interval, expit(-3))


def test_an_unfitted_model_gets_a_corrected_rate():
    model = LGBMClassifier(num_leaves=6, n_estimators=30, verbose=-1, n_jobs=1)
    counted, given = [], []
    for seed in range(10):
        X, y = draw(1000, seed, intercept=0, slope=0)
        domain = first_box(model, X, y, seed)
        counted.append(y[domain.contains(X)].mean())
        given.append(domain.observed_rate)
    assert np.mean(counted) > 0.6
    assert np.mean(given) == pytest.approx(0.5, abs=0.05)


def test_a_class_of_one_row_fits():
    X, _ = draw(200, 0, intercept=0, slope=0)
    assert first_box(LogisticRegression(), X, X[:, 0] == X[:, 0].max(), 0).conditions


def test_the_observed_interval_allows_for_training_that_cannot_be_detected():
    covers = []
    for seed in range(20):
        X, y = draw(200, seed, intercept=0, slope=0)
        domain = first_box(LogisticRegression().fit(X, y), X, y, seed)
        covers.append(
            domain.observed_rate is None or holds(domain.observed_interval, 0.5)
        )
    assert np.mean(covers) >= 0.9


def test_copies_are_weights(explain, X):
    X, repeats = X[:300], np.random.default_rng(0).integers(1, 6, 300)
    found = [
        explain(lambda X: X.u * X.v, rows, sample_weight=weights).domains_[0]
        for rows, weights in ((X, repeats), (X.loc[X.index.repeat(repeats)], None))
    ]
    assert found[0].conditions == found[1].conditions
    assert found[0].mean_interval == pytest.approx(found[1].mean_interval)


def test_an_id_that_the_model_ignores_does_not_hide_copies(explain, X):
    copies = X.loc[X.index[:200].repeat(10)]
    widths = [
        np.ptp(explain(lambda X: X.u * X.v, rows).domains_[0].mean_interval)
        for rows in (X[:200], copies.assign(id=range(2000)))
    ]
    assert widths[1] == pytest.approx(widths[0], rel=0.25)


def test_a_few_groups_that_cut_across_a_box(explain, X):
    domain = explain(lambda X: X.u, X, groups=np.arange(3000) % 3).domains_[0]
    assert list(domain.conditions) == ["u"]


def test_heavy_rows_are_all_in_the_sample(explain):
    X = np.random.default_rng(0).random((200_000, 2))
    weights = np.where(np.arange(len(X)) < 200, 1e6, 1)
    domain = explain(lambda X: X[:, 0], X, None, weights).domains_[0]
    assert domain.overall_mean == pytest.approx(
        np.average(X[:, 0], weights=weights), abs=1e-3
    )


def test_a_long_tail_elsewhere_does_not_put_a_low_threshold_out_of_reach():
    model = SimpleNamespace(predict=lambda X: np.exp(2 * X[:, 0] + X[:, 1]))
    domain = first_box(model, draw(1000, 0)[0], goal="low", threshold=1)
    assert domain.meets_threshold
    assert 0.6 < model.predict(NEW[domain.contains(NEW)]).mean() <= 1


@pytest.mark.parametrize("columns", [["city"], ["city", "flag", "count"]])
def test_rows_that_are_equal_by_chance_count_one_by_one(explain, X, columns):
    domain = explain(lambda X: X.city == "Oslo", X[columns]).domains_[0]
    assert np.ptp(domain.mean_interval) < 0.01


def test_intervals_respect_groups(explain, X):
    groups = np.arange(150).repeat(20)
    near = X.iloc[groups].assign(gappy=X.gappy.to_numpy())
    widths = [
        np.ptp(explain(lambda X: X.u * X.v, near, groups=g).domains_[0].mean_interval)
        for g in (np.arange(3000), groups)
    ]
    assert widths[1] > 3 * widths[0]


def test_stability_tells_a_sharp_box_from_one_of_many(explain):
    X = np.random.default_rng(0).random((600, 10))
    sharp, arbitrary = (
        explain(f, X).domains_[0].stability
        for f in (lambda X: X[:, 0] > 0.7, lambda X: X.mean(axis=1))
    )
    assert sharp > 0.95
    assert arbitrary < 0.5
