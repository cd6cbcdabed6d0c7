import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from skhv import HypervolumeNetClassifier


def make_visits(seed, patient_count):
    """Ten consecutive rows for each patient, whose label is random."""
    rng = np.random.default_rng(seed)
    patients = pd.DataFrame(
        {
            "age": rng.integers(20, 80, patient_count),
            "height": rng.normal(170, 9, patient_count),
            "label": rng.random(patient_count) < 0.3,
        }
    )
    visits = patients.loc[patients.index.repeat(10)]
    return visits.assign(pulse=rng.normal(70, 9, len(visits))), visits["label"]


def test_repeated_entities_are_calibrated():
    (X, y), (X_new, y_new) = make_visits(0, 150), make_visits(1, 500)
    net = HypervolumeNetClassifier(random_state=0).fit(X.drop(columns="label"), y)
    # The base rate gives 0.61, and random folds over 1.
    assert log_loss(y_new, net.predict_proba(X_new.drop(columns="label"))) < 0.68


def test_day_effects_are_calibrated_for_later_days():
    rng = np.random.default_rng(0)
    day, x = np.arange(4000) // 20, rng.normal(size=4000)
    y = rng.random(4000) < expit(x + rng.normal(0, 1.5, 200)[day])
    X = pd.DataFrame({"date": np.datetime64("2024-01-01") + day, "x": x})
    net = HypervolumeNetClassifier(random_state=0).fit(X[:3000], y[:3000])
    assert log_loss(y[3000:], net.predict_proba(X[3000:])) < np.log(2)


@pytest.mark.parametrize("class_count", [2, 30])
def test_table_sorted_by_label_validates_every_class(net, class_count):
    y = np.arange(class_count).repeat([900] + [20] * (class_count - 1))
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    _, valid = net.set_params(max_epochs=1).fit(X, y).get_split_datasets(X, y)
    for label in range(class_count):
        assert len(set(valid.members[y == label]) - {-1}) >= 4


def test_copies_with_their_own_row_numbers_stay_in_one_fold(net):
    rng = np.random.default_rng(0)
    originals = rng.permutation(400) % 200
    X = np.column_stack([np.arange(400), rng.normal(size=(200, 3))[originals]])
    y = originals % 2
    _, valid = net.set_params(max_epochs=1).fit(X, y).get_split_datasets(X, y)
    assert len(set(zip(originals, valid.members, strict=True))) == 200


def test_groups_that_leave_no_validation_rows_get_a_warning(net, data):
    with pytest.warns(UserWarning, match="form 3 groups.*finer groups"):
        net.set_params(max_epochs=1).fit(*data, groups=data[1])
