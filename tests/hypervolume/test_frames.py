import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.metrics import log_loss, roc_auc_score

from skhv import HypervolumeNetClassifier


def orders(n_rows, seed=0):
    """Return a raw frame, in which each column moves the label."""
    rng = np.random.default_rng(seed)
    hours = rng.integers(24 * 700, size=n_rows)
    X = pd.DataFrame(
        {
            "amount": np.where(
                rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)
            ),
            "city": rng.choice(np.array(["Oslo", "Rome", "Lima", None]), n_rows),
            "gift": rng.random(n_rows) < 0.5,
            "placed": pd.Timestamp("2023-01-01") + pd.to_timedelta(hours, "h"),
            "wait": pd.to_timedelta(rng.integers(100, size=n_rows), "m"),
        }
    )
    points = X.amount.fillna(1.5) + 2 * (X.city == "Rome") - 2 * X.city.isna() + X.gift
    points += 2 * (X.placed.dt.day_of_week > 4) + 2 * (X.wait > pd.Timedelta("50m"))
    return X, (points > 2).to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return HypervolumeNetClassifier(max_epochs=20, random_state=0).fit(*orders(1500))


def test_a_raw_frame_needs_no_pipeline(fitted):
    assert fitted.score(*orders(2000, 1)) > 0.95


CONVERSIONS = {
    "polars": pl.from_pandas,
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda X: X.astype(object),
    "category": lambda X: X.astype(
        {"city": pd.CategoricalDtype(["Rome", "-", "Oslo", "Lima"])}
    ),
    "enum": lambda X: pl.from_pandas(X).cast(
        {"city": pl.Enum(["Rome", "Oslo", "Lima"])}
    ),
    "periods": lambda X: X.assign(placed=X.placed.dt.to_period("h")),
    "iso text": lambda X: X.astype({"placed": str}),
    "decimal text": lambda X: X.assign(amount=X.amount.map(repr, na_action="ignore")),
    "decimals": lambda X: X.assign(amount=X.amount.map(Decimal, na_action="ignore")),
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_every_dtype_gives_the_same_model_and_predictions(net, fitted, convert):
    X, y = orders(120, 2)
    expected = fitted.predict_proba(X)
    assert_allclose(fitted.predict_proba(convert(X)), expected, atol=1e-5)
    assert_allclose(fitted.predict_proba(convert(X)[:9]), expected[:9], atol=1e-5)
    expected = net.set_params(max_epochs=2).fit(X, y).predict_proba(X)
    assert_allclose(net.fit(convert(X), y).predict_proba(X), expected, atol=1e-5)


def test_new_levels_and_new_gaps_count_as_average(net):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(list("ab"), 900), "x": rng.normal(size=900)})
    X["empty"], X["blank"] = np.nan, None
    y = rng.random(900) < special.expit(np.where(X.kind == "a", 2, -2) + X.x)
    new = pd.DataFrame({"kind": ["z", pd.NA, "a"], "x": None, "empty": "?", "blank": 7})
    proba = net.fit(X, y).predict_proba(new)[:, 1]
    assert proba == pytest.approx([0.5, 0.5, 0.88], abs=0.15)


def test_codes_match_whatever_their_dtype(net):
    codes = np.random.default_rng(0).integers(20, size=600)
    X, y = pd.DataFrame({"code": pd.Categorical(codes)}), codes % 2
    expected = net.fit(X, y).predict_proba(X)
    assert_array_equal(expected.argmax(axis=1), y)
    for dtype in int, float, str:
        assert_array_equal(net.predict_proba(X.astype(dtype)), expected)
    net.set_params(categorical_features=[0]).fit(codes[:, None], y)
    assert_array_equal(net.predict_proba(codes[:, None]), expected)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (["007", "010", "A"], [7, 10, "A"]),
        ([True, False], ["True", "False"]),
        ([3, 4, 5], ["3.0", "4.0", "5.0"]),
        (np.float32([0.1, 0.2, 0.7]), [0.1, 0.2, 0.7]),
        (pd.date_range("2024-01-01", periods=2), ["2024-01-01", "2024-01-02"]),
    ],
)
def test_levels_that_come_back_in_another_type(net, first, later):
    X, y = pd.DataFrame({"c": pd.Categorical(first)}), np.arange(len(first))
    net.set_params(max_epochs=1).fit(X, y)
    assert_array_equal(net.predict_proba(X.assign(c=later)), net.predict_proba(X))


def test_long_codes_beside_a_gap_keep_their_digits(net):
    codes = [None] + [2**60 + row % 4 for row in range(1, 300)]
    X, y = pl.DataFrame({"c": codes}), np.arange(300) % 2
    net.set_params(categorical_features=["c"]).fit(X, y)
    assert net.score(X[1:], y[1:]) == net.score(X[1:9], y[1:9]) == 1


def test_text_that_reads_as_one_number_stays_apart(net):
    X, y = pd.DataFrame({"v": ["1.1", "1.10", "1.2", "1.20"] * 60}), np.arange(240) % 2
    assert net.fit(X, y).score(X, y) == 1


def test_numbered_columns_in_another_order_are_refused(net, data):
    X = pd.DataFrame(data[0])
    with pytest.raises(ValueError, match="another order"):
        net.fit(X, data[1]).predict(X[[1, 0, 2, 3]])


def test_many_levels_follow_a_warm_start_and_a_stream(net):
    codes = np.random.default_rng(0).integers(200, size=2000)
    X, y = pd.DataFrame({"c": [f"L{code}" for code in codes]}), codes % 2
    assert net.set_params(warm_start=True).fit(X, y).score(X, y) > 0.98
    assert net.fit(X, 1 - y).score(X, 1 - y) > 0.98
    with pytest.raises(ValueError, match="all have the label"):
        net.fit(X, y, X_val=X[y == 0], y_val=y[y == 0])
    assert net.score(X, 1 - y) > 0.98
    stream = HypervolumeNetClassifier(random_state=0)
    for start in [*range(0, 2000, 100)] * 2:
        stream.partial_fit(X[start : start + 100], y[start : start + 100])
    assert stream.score(X, y) > 0.95


def test_numbers_among_placeholders_stay_numbers(net):
    values = np.random.default_rng(0).normal(size=1200)
    X = pd.DataFrame({"x": np.where(np.arange(1200) % 9, values.astype(str), "n/a")})
    y = (values > 0) | (X.x == "n/a")
    assert net.fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.95


def test_values_that_cannot_be_read_name_their_column(net, fitted):
    X, y = orders(40)
    for rows in X, X[:1]:
        with pytest.raises(ValueError, match=r"'amount'.*'much' is not a number"):
            fitted.predict(rows.assign(amount="much"))
        with pytest.raises(ValueError, match=r"'placed'.*not a time"):
            fitted.predict(rows.assign(placed=1.7e12))
        with pytest.raises(ValueError, match=r"'amount'.*not a number"):
            fitted.predict(rows.assign(amount=rows.placed))
    with pytest.raises(TypeError, match="'tags' cannot be read"):
        net.fit(X.assign(tags=[["a"]] * 40), y)


def shops(n_rows, seed):
    effects = 2 * np.random.default_rng(0).normal(size=400)
    rng = np.random.default_rng(seed)
    shop, noise = rng.integers(400, size=(2, n_rows))
    X = pd.DataFrame({"shop": shop, "noise": noise, "id": rng.random(n_rows)})
    return "#" + X.astype(str), rng.random(n_rows) < special.expit(effects[shop])


@pytest.mark.filterwarnings("ignore:The column 'id'")
@pytest.mark.parametrize("again", [False, True])
def test_many_levels_help_and_leak_no_label(net, again):
    (X, y), (X_new, y_new) = shops(3000, 1), shops(5000, 2)
    net.set_params(warm_start=True).fit(X, y)
    net = pickle.loads(pickle.dumps(net.fit(X, y) if again else net))
    loss = log_loss(y_new, net.predict_proba(X_new))
    assert loss < 0.56
    assert min(net.history[:, "valid_loss"]) == pytest.approx(loss, abs=0.035)
    assert X["id"][0].encode() not in pickle.dumps(net)


def test_a_level_that_only_names_its_group_is_not_trusted(net):
    groups = np.arange(1500) % 150
    X = pd.DataFrame({"patient": pd.Categorical(groups)})
    y = np.random.default_rng(0).integers(2, size=150)[groups]
    assert min(net.fit(X, y, groups=groups).history[:, "valid_loss"]) > 0.65


@pytest.mark.parametrize(
    ("offset", "unit"), [(202400000000, 1), (0, 1e-60), (0, 1e200)]
)
def test_float32_loses_no_column(net, offset, unit):
    steps = np.random.default_rng(0).integers(5000, size=(800, 2))
    X, y = offset + unit * steps, steps[:, 0] > steps[:, 1]
    assert net.fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.95


def test_tails_and_values_beside_a_sentinel_keep_their_resolution():
    rng = np.random.default_rng(0)
    amount, value, other = rng.lognormal(3, 2, 8000), *rng.normal(size=(2, 8000))
    net = HypervolumeNetClassifier(max_epochs=15, random_state=0)
    X, y = np.c_[amount, other], amount > np.quantile(amount, 0.99)
    assert net.fit(X[:3000], y[:3000]).predict(X[3000:])[y[3000:]].mean() > 0.8
    is_there = rng.random(8000) < 0.1
    X = np.c_[np.where(is_there, value, -999), other]
    y, new = np.where(is_there, value, other) > 0, is_there & (np.arange(8000) > 3000)
    assert net.fit(X[:3000], y[:3000]).score(X[new], y[new]) > 0.93


def test_wide_sparse_input_gives_the_model_of_its_dense_twin(net):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=900)
    X = np.c_[rng.normal(size=900), rng.random((900, 600)) < 0.01].astype("f4")
    X[np.arange(900), 1 + rng.integers(40, size=900) + 40 * y] = 1
    net.set_params(max_epochs=3)
    expected = net.fit(X[:600], y[:600]).predict_proba(X)
    assert roc_auc_score(y[600:], expected[600:, 1]) > 0.8
    csr = sparse.csr_array(X)
    assert_allclose(net.predict_proba(csr), expected, atol=1e-5)
    net = pickle.loads(pickle.dumps(net.fit(csr[:600], y[:600])))
    assert_allclose(net.predict_proba(csr), expected, atol=1e-4)
    assert_allclose(net.module_(**net.encode(csr)).softmax(1), expected, atol=1e-4)


def test_columns_that_are_never_set_cost_no_weights(net):
    rng = np.random.default_rng(0)
    cells = np.arange(400), rng.integers(50, size=400) * 1000
    X = sparse.csr_array((np.ones(400), cells), (400, 10**5))
    net.set_params(max_epochs=1).fit(X, np.arange(400) % 2)
    assert sum(p.numel() for p in net.module_.parameters()) < 200_000


def test_a_stream_learns_sparse_columns_that_its_first_chunk_lacks(net):
    words = np.r_[np.arange(100) % 10, 10 + np.arange(300) % 20]
    X = sparse.csr_array((np.ones(400), (np.arange(400), words)), (400, 1000))
    net.partial_fit(X[:100], words[:100] % 2)
    for _ in range(5):
        net.partial_fit(X[100:], words[100:] % 2)
    assert net.score(X[100:], words[100:] % 2) == 1


def test_the_network_exports(fitted):
    X = orders(50, 3)[0]
    shapes = {"X": {0: torch.export.Dim("rows", max=10**9)}}
    program = torch.export.export(
        fitted.module_, (), fitted.encode(X[:9]), dynamic_shapes=shapes
    )
    logits = program.module()(**fitted.encode(X))
    assert_allclose(logits.softmax(1).detach(), fitted.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("n_rows", [1, 100])
@pytest.mark.parametrize(
    "form", [pd.DataFrame, pl.from_pandas, lambda frame: frame.astype(str)]
)
def test_a_time_zone_cannot_be_dropped_or_added_after_fit(form, n_rows):
    local = pd.Series(pd.date_range("2024", periods=100, freq="h", tz="Asia/Tokyo"))
    zoned, elsewhere, bare = (
        form(pd.DataFrame({"t": times}))
        for times in (local, local.dt.tz_convert("UTC"), local.dt.tz_localize(None))
    )
    net, y = HypervolumeNetClassifier(max_epochs=1), local.dt.hour < 12
    expected = net.fit(zoned, y).predict_proba(zoned[:n_rows])
    np.testing.assert_array_equal(net.predict_proba(elsewhere[:n_rows]), expected)
    with pytest.raises(ValueError, match="'t' has times without a time zone"):
        net.predict(bare[:n_rows])
    with pytest.raises(ValueError, match="'t' has times with a time zone"):
        net.fit(bare, y).predict(zoned[:n_rows])
