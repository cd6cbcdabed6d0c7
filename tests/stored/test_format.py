"""New pickles hold a version and plain values, and copies still work."""

import copy
import dataclasses
import gzip
import importlib
import io
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import joblib
import pandas as pd
import pytest
import stored_models as models
import torch
from numpy.testing import assert_array_equal
from sklearn.base import clone
from skorch.callbacks import Checkpoint, EpochScoring
from stored_modules import Perceptron

import skhv
from skhv import Domain, HypervolumeNetClassifier, Interval, Levels, OneHot
from skhv._serialization import versioning
from skhv._serialization.legacy_modules import LegacyObject
from skhv._serialization.state import StateKeys

X, y = models.numbers(100, 0)
DOMAIN = Domain(
    {"a": Interval(1), "b": Levels(["x"]), "c": OneHot(["c1"], columns=["c1", "c2"])},
    contributions={"a": (0.5, 0.25)},
    positions={"a": 0},
)


def fit_net(cls=HypervolumeNetClassifier, **params):
    scoring = EpochScoring("accuracy", lower_is_better=False)
    defaults = {"max_epochs": 2, "random_state": 0, "callbacks": [scoring]}
    return cls(**defaults | params).fit(X, y)


def released(name):
    path = Path(__file__).parent / "0.1.0" / f"{name}.pkl.gz"
    return pickle.loads(gzip.decompress(path.read_bytes()))


def undrawn(explainer):
    drawn = skhv.DomainDisplay.from_explainer(explainer)
    names = ["domains", "tradeoff", "columns", "outputs"]
    return skhv.DomainDisplay(**{name: getattr(drawn, name) for name in names})


# One entry for each public class, and for each state that holds other private parts.
MAKERS = {
    "domain": lambda: DOMAIN,
    "unfitted net": HypervolumeNetClassifier,
    "built-in net": fit_net,
    "net on a frame": lambda: HypervolumeNetClassifier(max_epochs=1).fit(
        pd.DataFrame({"a": X[:, 0], "b": y}), y
    ),
    "net with a module": lambda: fit_net(module=Perceptron),
    "net with a timetable": lambda: fit_net(callbacks=[skhv.EpochXiScheduler([-1])]),
    "network": lambda: fit_net().module_,
    "smoothed criterion": lambda: fit_net().criterion_,
    "scheduler": skhv.PlateauXiScheduler,
    "curves": lambda: skhv.HypervolumeCurveDisplay(xi=[0], curves={"loss": [1]}),
    "history": lambda: skhv.DomainHistoryDisplay(history={"mean": [1]}),
    "explainer": lambda: skhv.DomainExplainer(models.Corner()).fit(X, y),
    "rule list": lambda: skhv.RuleListClassifier().fit(X, y),
    "errors": lambda: skhv.DomainExplainer().fit(X, y),
    "boxes": lambda: undrawn(released("explainer_uniform")),
    "explainer of 0.1.0": lambda: released("explainer_memorised"),
    "nets of 0.1.0": lambda: [released("net_built_in"), released("net_module")],
    "parts of 0.1.0": lambda: [released("torch_parts"), released("domains")],
}


def skhv_names(pickled):
    """Return what a pickle of protocol 3, which spells each name out, imports."""
    names = {arg for op, arg, _ in pickletools.genops(pickled) if op.name == "GLOBAL"}
    return {name for name in names if name.startswith("skhv")}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_pickle_names_one_function_of_skhv(make):
    made = make()
    pickled = pickle.dumps(made, protocol=3)
    assert skhv_names(pickled) == {"skhv._stored blank"}
    assert type(pickle.loads(pickled)) is type(made)


def test_a_checkpoint_from_the_middle_of_a_fit_is_as_plain(tmp_path):
    files = dict.fromkeys(["f_params", "f_optimizer", "f_criterion", "f_history"])
    saver = Checkpoint(None, f_pickle="net", dirname=str(tmp_path), **files)
    net = fit_net(callbacks=[saver])
    pickled = (tmp_path / "net").read_bytes()
    assert b"skhv.hypervolume" not in pickled
    assert (
        pickle.loads(pickled).history[:, "valid_loss"] == net.history[:, "valid_loss"]
    )


def by_joblib(value):
    joblib.dump(value, file := io.BytesIO())
    file.seek(0)
    return joblib.load(file)


def by_torch(value):
    torch.save(value, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=False)


def by_pickle(value):
    return pickle.loads(pickle.dumps(value))


class TaggedNet(HypervolumeNetClassifier):
    def __getstate__(self):
        state = super().__getstate__()
        del state["_scratch"]
        return state


@dataclasses.dataclass(frozen=True)
class TaggedDomain(Domain):
    tag: str = ""


@pytest.mark.parametrize("duplicate", [by_pickle, by_joblib, by_torch, copy.deepcopy])
def test_a_users_subclass_comes_back_whole_and_apart(duplicate):
    net = fit_net(TaggedNet)
    net._tag, net._scratch = "mine", lambda: None
    twin = duplicate(net)
    assert type(twin) is type(clone(twin)) is TaggedNet
    assert vars(twin).keys() == vars(net).keys() - {"_scratch"}
    for each in net, twin:
        each.set_params(warm_start=True).fit(X, y)
    assert_array_equal(twin.predict_proba(X), net.predict_proba(X))
    for key in "accuracy", "accuracy_best", "valid_loss_best", "label_smoothing":
        assert twin.history[:, key] == net.history[:, key]
    assert len(twin.history) == 4
    assert twin.history[-1, "accuracy"] > 0.5

    domain = TaggedDomain(DOMAIN.conditions, "mine", contributions={"a": (1, 0.5)})
    assert duplicate({domain}) == {domain}
    assert duplicate(domain).contributions["a"].coverage == 0.5


def test_a_shallow_copy_shares_every_attribute():
    net = fit_net()
    twin = copy.copy(net)
    assert vars(twin) is not vars(net)
    assert all(vars(twin)[name] is value for name, value in vars(net).items())


def test_an_object_may_refer_to_itself():
    net = fit_net()
    dict(net.callbacks_)["EpochScoring"].owner = net
    twin = by_pickle(net)
    assert dict(twin.callbacks_)["EpochScoring"].owner is twin


def test_cloudpickle_carries_classes_from_main(tmp_path):
    write = """
import sys, cloudpickle, numpy, torch, skhv
class Mine(torch.nn.Linear): pass
class Net(skhv.HypervolumeNetClassifier): pass
X = numpy.eye(4)
net = Net(Mine(4, 2), max_epochs=1).fit(X, [0, 1, 0, 1])
with open(sys.argv[1], "wb") as file:
    cloudpickle.dump((net, X, net.predict_proba(X)), file)
"""
    subprocess.run([sys.executable, "-c", write, tmp_path / "net"], check=True)
    net, rows, expected = pickle.loads((tmp_path / "net").read_bytes())
    assert (type(net).__name__, type(net.module_).__name__) == ("Net", "Mine")
    assert_array_equal(net.predict_proba(rows), expected)


@pytest.mark.parametrize("made", [DOMAIN, Interval(1), HypervolumeNetClassifier()])
def test_a_newer_format_asks_for_an_upgrade(made, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(versioning, "FORMAT_VERSION", 99)
        pickled = pickle.dumps(made)
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade skhv"):
        pickle.loads(pickled)


def test_a_newer_class_asks_for_an_upgrade():
    pickled = pickle.dumps(Interval(1)).replace(b"Interval", b"Polytope")
    with pytest.raises(ValueError, match=r"Polytope.*Upgrade skhv"):
        pickle.loads(pickled)


def test_a_retired_module_gives_records_and_public_classes():
    class_path = b"cskhv.domains._tables.column\nColumn\n"
    state = pickle.dumps({"utc": True}, protocol=0).removesuffix(pickle.STOP)
    building = pickle.EMPTY_TUPLE + pickle.NEWOBJ + state + pickle.BUILD + pickle.STOP
    column = pickle.loads(class_path + building)
    assert isinstance(column, LegacyObject)
    assert (type(column).__name__, vars(column)) == ("Column", {"utc": True})
    pair = pickle.loads(class_path + b"(I1\nI2\nt" + pickle.NEWOBJ + pickle.STOP)
    assert pair.args == (1, 2)
    assert importlib.import_module("skhv.domains._tables.table").Domain is Domain
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("skhv.domains._tables.other")


@pytest.mark.parametrize("name", ["built-in net", "explainer", "rule list"])
def test_no_private_attribute_name_is_a_stored_key(name):
    keys = MAKERS[name]().__getstate__().keys()
    assert {key for key in keys if key[0] == "_"} == {"_skhv_format", "_skhv_private"}


def test_renamed_field_keeps_its_key():
    @dataclasses.dataclass
    class Counter:
        bad_epoch_count: int

    keys = StateKeys(Counter, waited="bad_epoch_count")
    assert keys.dump(Counter(3)) == {"waited": 3}
    assert keys.load({"waited": 3}) == Counter(3)
    with pytest.raises(TypeError, match="do not match its fields"):
        StateKeys(Counter, "waited")
