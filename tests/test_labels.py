"""Both classifiers read labels alike, in whatever container they come."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skhv import HypervolumeNetClassifier, RuleListClassifier

X = np.arange(80.0).reshape(40, 2)


@pytest.fixture(
    params=[partial(HypervolumeNetClassifier, max_epochs=1), RuleListClassifier],
    ids=["net", "rule list"],
)
def classifier(request):
    return request.param()


@pytest.mark.parametrize(
    ("labels", "dtype"), [([False, True], "boolean"), ([2**60, 2**60 + 1], "Int64")]
)
def test_nullable_labels_keep_their_type(classifier, labels, dtype):
    classifier.fit(X, pd.Series(labels * 20, dtype=dtype))
    assert classifier.classes_.tolist() == labels
    assert classifier.predict(X).dtype == np.array(labels).dtype


@pytest.mark.parametrize(
    "y",
    [
        ["a", "b", np.nan, "a"] * 10,
        [1, 0, None, 1] * 10,
        pd.Series(["a", "b", None, "a"] * 10, dtype="category"),
        pd.Series([True, False, None, True] * 10, dtype="boolean"),
        pl.Series([True, False, None, True] * 10),
        pl.Series([1, 0, None, 1] * 10),
    ],
)
def test_a_missing_label_is_named_as_such(classifier, y):
    with pytest.raises(ValueError, match="y has missing values"):
        classifier.fit(X, y)


def test_numbers_beside_text_are_not_made_text(classifier):
    with pytest.raises(ValueError, match=r"y mixes \['int', 'str'\]"):
        classifier.fit(X, ["a", 1] * 20)
