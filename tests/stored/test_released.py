"""What skhv 0.1.0 stored opens whole, gives what it gave, and goes on working."""

import gzip
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest
import stored_models as models
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from skhv import Domain, DomainDisplay

FOLDER = Path(__file__).parent / "0.1.0"
NETS = ["net_built_in", "net_module"]
# Only this explainer's pickle holds a frame, whose layout is that of pandas 3.
needs_pandas_3 = pytest.mark.skipif(
    int(pd.__version__.split(".")[0]) < 3, reason="it holds a frame of pandas 3"
)
EXPLAINERS = [
    pytest.param(name, marks=[needs_pandas_3] * (name == "frame"))
    for name in models.ROWS
]
once_and_again = pytest.mark.parametrize("again", [False, True], ids=["once", "again"])


def load(name, again=False):
    opened = pickle.loads(gzip.decompress((FOLDER / f"{name}.pkl.gz").read_bytes()))
    return pickle.loads(pickle.dumps(opened)) if again else opened


def outputs(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def rows(name, n, seed):
    X, y = models.ROWS[name](n, seed)
    return X, models.Slope().predict(X) + 1 if name == "regressor" else y


def assert_has_columns(frame, expected):
    expected = pd.DataFrame(expected)
    pd.testing.assert_frame_equal(frame[list(expected)], expected, check_dtype=False)


def assert_has_fields(domain, stored):
    assert domain == Domain.from_dict(stored)
    now = domain.to_dict() | {"for_row": domain.for_row}
    for key in stored.keys() - {"format_version", "conditions"}:
        assert now[key] == stored[key]
    for new, old in zip(now["conditions"], stored["conditions"], strict=True):
        assert new | old == new


def parse_text(text):
    """Return a printed domain's rule, and its numbers without their wording."""
    rule, _, estimates = text.partition("\n")
    return rule, re.findall(r"-?[\d.]+%?", estimates)


def in_a_fresh_process(script, name):
    opening = (
        "import gzip, pickle, sys\n"
        "sys.path.insert(0, sys.argv[1])\n"
        "with gzip.open(sys.argv[2]) as file: opened = pickle.load(file)\n"
        "import json, stored_models as models\n"
    )
    command = [sys.executable, "-W", "error", "-c", opening + script]
    command += [FOLDER.parent, FOLDER / f"{name}.pkl.gz"]
    return json.loads(subprocess.check_output(command))


@once_and_again
@pytest.mark.parametrize("name", NETS)
def test_a_net_predicts_and_remembers(name, again):
    net, expected = load(name, again), outputs(name)
    X, y = models.numbers(20, 1)
    assert_allclose(net.predict_proba(X), expected["proba"], atol=1e-6)
    assert net.predict(X).tolist() == expected["predict"]
    assert net.score(X, y) == expected["score"]
    assert {key: getattr(net, key) for key in expected["fitted"]} == expected["fitted"]
    for new, old in zip(net.history, expected["history"], strict=True):
        assert new | old == new
    assert net.history[:, "xi"] == [epoch["xi"] for epoch in expected["history"]]


@once_and_again
@pytest.mark.parametrize("name", NETS)
def test_a_net_trains_on_from_where_it_was(name, again):
    net, expected = load(name, again), outputs(name)
    X, y = models.numbers(200, 0)
    proba = net.partial_fit(X, y).predict_proba(models.numbers(20, 1)[0])
    assert_allclose(proba, expected["proba_after_partial_fit"], atol=1e-4)

    net = load(name, again).set_params(warm_start=True, max_epochs=2).fit(X, y)
    assert len(net.history) == len(expected["history"]) + 2
    assert net.history[-1, "xi"] >= expected["history"][-1]["xi"]
    assert name != "net_module" or 0.5 <= net.history[-1, "balanced"] <= 1


@pytest.mark.parametrize("name", [*NETS, "net_unfitted"])
def test_a_net_clones_and_fits_afresh(name):
    net = load(name)
    twin = clone(net)
    X, y = models.numbers(200, 0)
    with pytest.raises(NotFittedError):
        twin.predict(X)
    assert twin.get_params().keys() > type(net)().get_params().keys()
    assert (twin.xi, twin.patience, twin.max_epochs) == (-2, 1, 6)
    assert_array_equal(twin.fit(X, y).predict_proba(X), net.fit(X, y).predict_proba(X))


@once_and_again
def test_the_parts_of_a_net_open_on_their_own(again):
    parts, expected = load("torch_parts", again), outputs("torch_parts")
    X, y = models.numbers(20, 1)
    logits = parts["network"](torch.tensor(X).float())
    assert_allclose(logits.detach(), expected["logits"], atol=1e-6)
    loss = parts["loss"](logits, torch.tensor(y == "yes").long())
    assert loss.item() == pytest.approx(expected["loss"], abs=1e-6)
    assert (parts["plateau"].schedule, parts["plateau"].patience) == ("steps", 3)
    net = load("net_unfitted").set_params(callbacks=[parts["epoch"]], max_epochs=3)
    assert net.fit(X, y).history[:, "xi"] == [-2, -2, 0]


def test_a_net_opens_in_a_fresh_process():
    script = "print(opened.predict_proba(models.numbers(20, 1)[0]).tolist())"
    proba = in_a_fresh_process(script, "net_built_in")
    assert_allclose(proba, outputs("net_built_in")["proba"], atol=1e-6)


@once_and_again
@pytest.mark.parametrize("name", EXPLAINERS)
def test_an_explainer_has_its_domains_and_figures(name, again):
    explainer, expected = load(f"explainer_{name}", again), outputs(f"explainer_{name}")
    assert explainer.memorised_ == expected["memorised"]
    for key in "domains", "tradeoff":
        for pair in zip(getattr(explainer, f"{key}_"), expected[key], strict=True):
            assert_has_fields(*pair)
    assert_has_columns(explainer.summary(), expected["summary"])
    X, y = rows(name, 60, 1)
    assert explainer.transform(X).tolist() == expected["transform"]
    assert_has_columns(explainer.evaluate(X, y), expected["evaluate"])
    assert explainer.score(X) == pytest.approx(expected["score"])


@once_and_again
@pytest.mark.parametrize("name", EXPLAINERS)
def test_an_explainer_explains_rows_and_draws(name, again):
    explainer = load(f"explainer_{name}", again)
    X, _ = rows(name, 4, 1)
    for i in range(4 * (name != "regressor")):
        row = X[i : i + 1]
        domain = explainer.explain_row(row if name == "frame" else row[0])
        assert domain.contains(row).all()
        assert domain.target_class == explainer.estimator_.predict(row)[0]
        for change in explainer.recourse(row, range(X.shape[1])):
            assert change.target_class != domain.target_class
    assert all(d.meets_threshold for d in explainer.explain_rows(X, precision=0.8))
    for kind in "bars", "tradeoff":
        assert DomainDisplay.from_explainer(explainer, kind=kind).artists_
    assert DomainDisplay.from_explainer(explainer, X, kind="scatter").artists_


@pytest.mark.parametrize("name", [*EXPLAINERS, "unfitted"])
def test_an_explainer_clones_and_fits_afresh(name):
    explainer = load(f"explainer_{name}").set_params(random_state=0)
    assert explainer.n_domains == 2
    X, y = rows("uniform" if name == "unfitted" else name, 1000, 2)
    found = clone(explainer).fit(X, y).domains_
    assert found
    assert explainer.fit(X, y).domains_ == found


@needs_pandas_3
def test_an_explainer_makes_rows_with_its_zones_dates_and_durations():
    explainer, X = load("explainer_times"), models.timed(400)
    row = X[models.Late().predict_proba(X)[:, 1] > 0][:1]
    reason = explainer.explain_row(row, precision=0.99)
    assert (reason.conditions.keys(), reason.meets_threshold) == (set(X), True)
    for name in X:
        (change,) = explainer.recourse(row, [name])[:1]
        assert not models.Late().predict_proba(X[change.contains(X)])[:, 1].any()


def test_an_explainer_opens_in_a_fresh_process_without_torch():
    script = """
X, y = models.noisy(60, 1)
assert opened.explain_row(X[0]).contains(X)[0]
assert "torch" not in sys.modules
print(opened.transform(X).tolist())
"""
    found = in_a_fresh_process(script, "explainer_memorised")
    assert found == outputs("explainer_memorised")["transform"]


@once_and_again
def test_domains_open_from_pickles_and_dicts(again):
    frame = models.every_kind()
    table = duckdb.from_df(frame.astype({"band": str}).rename(columns=str))
    for domain, expected in zip(
        load("domains", again), outputs("domains"), strict=True
    ):
        for opened in domain, Domain.from_dict(expected["dict"]):
            assert_has_fields(opened, expected["dict"])
            assert hash(opened) == hash(domain)
            assert opened.contains(frame).tolist() == expected["contains"]
            assert parse_text(str(opened)) == parse_text(expected["text"])
            inside = table.select(f"({opened.to_sql()}) IS TRUE").fetchall()
            assert [row[0] for row in inside] == expected["contains"]
            if expected["query"] is not None:
                assert frame.query(opened.to_query()).equals(
                    frame[expected["contains"]]
                )


def test_domains_open_in_a_fresh_process():
    script = "print(json.dumps([str(domain) for domain in opened]))"
    texts = in_a_fresh_process(script, "domains")
    expected = [parse_text(stored["text"]) for stored in outputs("domains")]
    assert list(map(parse_text, texts)) == expected
