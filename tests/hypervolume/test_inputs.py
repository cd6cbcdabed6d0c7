import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning, NotFittedError
from torch import nn
from torch.utils.data import Dataset, IterableDataset

from skhv import HypervolumeNetClassifier


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(float),
        lambda X: X.astype(int),
        lambda X: X.tolist(),
        lambda X: X.astype(str).astype(object),
        lambda X: pd.DataFrame(X, columns=list("abcd")),
        lambda X: pd.DataFrame(X, columns=list("abcd")).convert_dtypes(),
        pl.DataFrame,
        read_only,
        np.asfortranarray,
        sparse.csr_matrix,
        sparse.coo_array,
        torch.tensor,
    ],
)
def test_every_container_gives_the_same_model(net, data, convert):
    X, y = data
    expected = net.fit(X, y).predict_proba(X)
    assert_allclose(
        net.fit(convert(X), y).predict_proba(convert(X)), expected, atol=1e-5
    )


def test_booleans_are_numbers(net, data, module):
    X, y = data[0] > 0, data[1]
    for model in net, clone(net).set_params(module=module):
        expected = model.fit(X.astype(np.float32), y).predict_proba(
            X.astype(np.float32)
        )
        assert_array_equal(model.fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize(
    "labels", [["c", "a", "b"], [30, 10, 20], [True, False, False]]
)
@pytest.mark.parametrize(
    "wrap",
    [np.array, pd.Series, pl.Series, list, lambda v: pd.Series(v, dtype="category")],
)
def test_labels_come_back_as_given(data, labels, wrap):
    X, y = data[0], [labels[code] for code in data[1]]
    net = HypervolumeNetClassifier(random_state=0).fit(X, wrap(y))
    assert net.classes_.tolist() == sorted(set(labels))
    assert np.mean(net.predict(X) == y) > 0.85
    assert net.n_iter_ < net.max_epochs


def test_labels_in_one_column(net, data):
    X, y = data
    with pytest.warns(DataConversionWarning):
        column = net.fit(X, y[:, None]).predict_proba(X)
    assert_array_equal(column, net.fit(X, y).predict_proba(X))


@pytest.mark.parametrize("n_rows", [2, 5, 100])
def test_few_rows_and_a_class_of_one(data, n_rows):
    X, y = data[0][:n_rows].copy(), np.where(np.arange(n_rows), data[1][:n_rows], 7)
    X[0] = 40
    net = HypervolumeNetClassifier(random_state=0, class_weight="balanced").fit(X, y)
    assert net.predict(X[:1]) == [7]


@pytest.mark.parametrize(
    ("built_in", "value", "message"),
    [
        (True, np.inf, r"infinity.*\['c'\]"),
        (False, -np.inf, r"infinity.*\['c'\]"),
        (False, np.nan, r"NaN.*\['c'\].*SimpleImputer"),
    ],
)
def test_values_that_are_not_finite_name_their_column(
    net, data, module, built_in, value, message
):
    X = pd.DataFrame(data[0], columns=list("abcd"), dtype=float)
    net.set_params(module=None if built_in else module).fit(X, data[1])
    X.loc[3, "c"] = value
    for call in net.predict, lambda X: net.fit(X, data[1]):
        with pytest.raises(ValueError, match=message):
            call(X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_for_a_module_names_its_column(net, module, frame):
    net.set_params(module=module)
    with pytest.raises(ValueError, match=r"\['city'\].*OneHotEncoder"):
        net.fit(frame({"n": [1, 2], "city": ["Oslo", "Rome"]}), [0, 1])


@pytest.mark.parametrize(
    "y",
    [
        ["a", None, "b"],
        ["a", np.nan, "b"],
        [0, np.nan, 1],
        [0, None, 1],
        pd.array([True, None, False]),
    ],
)
def test_missing_labels(net, y):
    with pytest.raises(ValueError, match=r"missing|NaN"):
        net.fit(np.eye(3), pd.Series(y))


def test_scales_a_constant_and_an_outlier_do_not_matter(data):
    X, y = data
    net = HypervolumeNetClassifier(random_state=0)
    clean = net.fit(X, y).predict_proba(X)
    scaled = X * np.array([2.0**-20, 2.0**30, 1, 1])
    assert_allclose(net.fit(scaled, y).predict_proba(scaled), clean, atol=1e-4)
    dirty = np.column_stack([scaled, np.full(len(X), 1e9)])
    dirty[0, 0] = 1e37
    assert np.mean(net.fit(dirty, y).predict(dirty) == clean.argmax(axis=1)) > 0.96


def test_predicting_too_early_or_with_other_columns(net, data):
    X = pd.DataFrame(data[0], columns=list("abcd"))
    with pytest.raises(NotFittedError):
        net.predict(X)
    with pytest.raises(ValueError, match="zzz"):
        net.fit(X, data[1]).predict(X.rename(columns={"a": "zzz"}))
    with pytest.raises(ValueError, match="3 features"):
        net.fit(*data).predict(data[0][:, :3])


def test_a_row_of_weight_zero_has_no_effect(net, data):
    X, y = data
    weights = 1 + np.arange(len(y)) % 3
    net.set_params(xi=-3, class_weight="balanced")
    expected = net.fit(X, y, sample_weight=weights).predict_proba(X)
    net.fit(
        np.vstack([X + 1e6, X]),
        np.r_[y[::-1], y],
        sample_weight=np.r_[0 * weights, weights],
    )
    assert_allclose(net.predict_proba(X), expected, atol=1e-6)


def test_weights_move_the_probabilities():
    X, y = np.zeros((400, 1)), np.arange(400) % 4 == 0
    net = HypervolumeNetClassifier(random_state=0)
    assert net.fit(X, y).predict_proba(X[:1])[0, 1] == pytest.approx(0.25, abs=0.05)
    assert net.fit(X, y, sample_weight=1 + 8 * y).predict_proba(X[:1])[
        0, 1
    ] == pytest.approx(0.75, abs=0.05)
    assert net.set_params(class_weight="balanced").fit(X, y).predict_proba(X[:1])[
        0, 1
    ] == pytest.approx(0.5, abs=0.05)
    with pytest.raises(ValueError, match="not among the classes"):
        net.set_params(class_weight={"yes": 2}).fit(X, y)


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.bag = nn.EmbeddingBag(50, 3)

    def forward(self, tokens, shift=0):
        return self.bag(tokens) + shift


def test_integer_tokens_of_any_length_and_dicts(net, data):
    tokens, y = (data[0] + 25).astype(int), data[1]
    net.set_params(module=Tokens, lr=0.2, max_epochs=30)
    assert net.fit(tokens, y).score(tokens, y) > 0.6
    assert_array_equal(net.predict(np.tile(tokens, 2)), net.predict(tokens))
    named = {"tokens": tokens, "shift": np.zeros((len(y), 1))}
    assert_allclose(net.predict_proba(tokens), net.fit(named, y).predict_proba(named))


class Masked(Tokens):
    def forward(self, tokens, mask):
        self.dtypes = tokens.dtype, mask.dtype
        return self.bag(tokens.masked_fill(mask, 0))


@pytest.mark.parametrize("dtype", ["u2", "u4", "u8"])
def test_masks_and_unsigned_tokens_stay_what_they_are(net, data, dtype):
    X = {"tokens": (data[0] + 25).astype(dtype), "mask": data[0] > 9}
    net.set_params(module=Masked).fit(X, data[1])
    assert net.module_.dtypes == (torch.int64, torch.bool)


def test_images_take_the_modules_dtype(net, data):
    images, y = data[0].reshape(-1, 1, 2, 2), data[1]
    module = nn.Sequential(nn.Conv2d(1, 3, 2), nn.Flatten(), nn.BatchNorm1d(3)).double()
    # 204 training rows leave a last batch of one, on which batch norm cannot train.
    net.set_params(module=module, lr=0.1, batch_size=29).fit(images, y)
    assert net.predict_proba(images).dtype == np.float64
    assert net.score(images, y) > 0.85


class OnDisk(Dataset):
    def __init__(self, X, y):
        self.rows, self.labels = X, y

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        assert isinstance(row, int)
        return self.rows[row], self.labels[row]


@pytest.mark.parametrize("built_in", [True, False])
def test_a_dataset_gives_the_model_that_its_arrays_do(net, data, module, built_in):
    X, y = data[0], np.array(["a", "b", "c"])[data[1]]
    net.set_params(module=None if built_in else module)
    groups = np.arange(len(y))
    expected = net.fit(X, y, groups=groups).predict_proba(X)
    net.fit(OnDisk(X, y), groups=groups)
    assert_allclose(net.predict_proba(OnDisk(X, y)), expected, atol=1e-5)


def test_a_loaders_settings_apply(net, data):
    net.set_params(batch_size=50, iterator_train__drop_last=True).fit(
        *data, sample_weight=1 + data[1]
    )
    assert net.history[-1, "batches", :, "train_batch_size"] == [50] * 4
    assert net.score(*data) > 0.85


def test_a_stream_points_to_partial_fit(net):
    with pytest.raises(TypeError, match="partial_fit"):
        net.fit(type("Stream", (IterableDataset,), {"__iter__": None})())
