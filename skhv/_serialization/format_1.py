"""Conversion of format 1, the unversioned attributes of 0.1.0, to format 2.

Explaining never imports torch, so the functions that need it import it themselves.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from skhv._data.column import format_duration_level
from skhv._data.reading import as_table
from skhv._data.table import Table
from skhv._serialization.legacy_modules import LegacyObject
from skhv._serialization.state import State, create_instance
from skhv._typing import Indices, Name


def _migrate_levels(state: State) -> State:
    return {"exclude": False, "order": []} | state


def _migrate_domain(state: State) -> State:
    defaults = {"quantity": "score", "has_baseline": False, "is_weighted": False}
    unknown = ["observed_interval", "stability", "precision_on", "band"]
    return defaults | dict.fromkeys(unknown) | state


def _migrate_display(state: State) -> State:
    defaults = dict.fromkeys(["observed", "weights", "features", "numbers", "row"])
    columns = {name: _migrate_column(old) for name, old in state["columns"].items()}
    return state | defaults | {"columns": columns}


def _migrate_column(old: Any, rows: Indices | slice = slice(None)) -> State:
    arrays = {"values": old.values[rows], "missing": old.missing[rows]}
    return {"order": ()} | vars(old) | arrays


def _migrate_explainer(state: State) -> State:
    state = {"max_levels": None, "output": "score", "baseline": None} | state
    if (study := state.pop("_study", None)) is None:
        return state
    model = study.model
    request = study.request
    rows = _migrate_rows(study.evidence, state["memorised_"])
    template = as_table(study.template.native)
    features = {name: dict(vars(old)) for name, old in study.space.features.items()}
    for name, column in rows["columns"].items():
        # 0.1.0 read durations as levels.
        if template.column(features[name]["positions"][0]).is_time and column["levels"]:
            features[name]["categorical"] = True
            column["levels"] = tuple(map(format_duration_level, column["levels"]))
    state["_state"] = {
        "question": {
            "kind": "score",
            "labels": model.labels,
            "targets": model.targets,
            "decision_threshold": model.decision_threshold,
            "baseline": None,
        },
        "features": list(features.values()),
        "searchable": study.space.searchable,
        "constraints": study.space.constraints,
        "settings": {
            "goal": request.goal.value,
            "min_mean": request.needed,
            "n_boxes": request.n_boxes,
            "max_conditions": request.max_conditions,
            "max_row_conditions": request.max_conditions,
            "max_levels": np.iinfo(np.int64).max,
            "min_coverage": float(request.min_coverage),
            "is_noisy": False,
            "bound_cost": 0.02,
        },
        "rows": rows,
        "truth": None,
        "is_weighted": False,
        "examples": _rebuild_examples(template, features, rows),
    }
    return state


def _migrate_rows(old: Any, is_memorised: bool) -> State:
    """Keep synthetic rows only if they gave the means, and expand merged rows."""
    is_real = old.mass > 0
    repeats = is_real | is_memorised if old.counts is None else np.ceil(old.counts)
    rows = np.repeat(np.arange(len(is_real)), repeats.astype(int))
    return {
        "source": "synthetic" if is_memorised else "real",
        "influential": old.influential,
        "columns": {name: _migrate_column(c, rows) for name, c in old.columns.items()},
        "values": old.outputs[rows],
        "decisions": None if old.decisions is None else old.decisions[rows],
        "weights": np.where(is_real, old.mass, old.weight)[rows] / repeats[rows],
        "counts": is_real[rows].astype(float),
        "group_ids": old.units[rows] if old.counts is None else np.arange(len(rows)),
        "extremes": [[] for _ in old.outputs.T],
        "is_whole": True,
        "looks_trained_on": is_memorised,
    }


def _rebuild_examples(
    template: Table, features: dict[Name, State], rows: State
) -> State:
    """Assemble whole rows from the stored columns and a one-row ``template``."""
    real_rows = np.flatnonzero(rows["counts"])
    items = [column * len(real_rows) for column in template.list_items()]
    for name, column in rows["columns"].items():
        indices = features[name]["positions"]
        values = [_decode_value(column, row) for row in real_rows]
        if members := features[name]["members"]:
            for index, member in zip(indices, members, strict=True):
                items[index] = [int(value == member) for value in values]
            continue
        levels = column["levels"] or ()
        objects = template.list_categories(indices[0]) * column["converted"]
        if template.column(indices[0]).is_time and levels:
            objects = list(map(pd.Timedelta, levels))
        object_by_text = {str(level): level for level in objects}
        is_text = any(isinstance(level, str) for level in levels)
        if object_by_text or not (column["converted"] and is_text):
            items[indices[0]] = [object_by_text.get(value, value) for value in values]
    return {
        "table": template.from_items(items).native,
        "weights": rows["weights"][real_rows],
        "blocks": [],
        "blanked": [],
    }


def _decode_value(column: State, row: Any) -> Any:
    """Return a value as the model received it: a level, a date or a zoned time."""
    if column["missing"][row]:
        return None
    value = column["values"][row]
    if column["levels"] is not None:
        return column["levels"][value]
    if value.dtype == "M8[D]":
        return value.item()
    if value.dtype.kind == "M":
        return pd.Timestamp(value, tz="UTC" if column["utc"] else None)
    return value


def _migrate_net(state: State) -> State:
    state = {"n_members": "auto", "categorical_features": "from_dtype"} | state
    if "_recipe" not in state:
        return state
    _, smoothing, weight_decay = state["_recipe"].args
    state["_recipe"] = {
        "lr": 5e-3,
        "min_lr": 1e-3,
        "patience": 5,
        "label_smoothing": smoothing,
        "class_shares": None,
        "adamw": {},
        "network": None,
    }
    state["_encoder"] = None
    if state["module"] is None:
        state["_recipe"]["adamw"] = {"weight_decay": weight_decay, "betas": (0.9, 0.95)}
        state["_encoder"] = _create_encoder(len(state["module_"].members.center))
    state.pop("_dtype", None)
    return state | {
        "best_loss_name_": state["criterion_"] and state["criterion_"].loss_name,
        "history_": list(state["history_"]),
        "callbacks_": [(name, _migrate_callback(c)) for name, c in state["callbacks_"]],
        "_calibration": None,
    }


def _create_encoder(column_count: int) -> State:
    """Return the state of the encoder that leaves a matrix unchanged."""
    return {
        "names": [f"x{index}" for index in range(column_count)],
        "numbers": list(range(column_count)),
        "offset": np.zeros(column_count),
        "unit": np.ones(column_count),
        "lenient": [],
        "times": [],
        "zoned": [],
        "levels": {},
        "sparse_columns": np.zeros(0, np.intp),
        "projection": None,
    }


def _migrate_callback(callback: Any) -> tuple[str, Any]:
    if isinstance(callback, LegacyObject):
        return "average", vars(callback)
    if not hasattr(callback, "target_extractor"):
        return "other", callback
    scorer = copy.copy(callback)
    scorer.target_extractor = callback.target_extractor.args[1]
    return "scorer", scorer


def _migrate_scheduler(state: State) -> State:
    if plateau := state.pop("plateau_", None):
        state["schedule_"] = {
            **{key: state[key] for key in ["patience", "factor", "min_lr", "tol"]},
            "xis": state["schedule"],
            "uncut": state.pop("uncut_"),
            "reference": plateau.best,
            "waited": plateau.waited,
            "hold": 0,
            "trials": ({}, {}),
            "undo": {},
            **dict.fromkeys(["last", "lowest"], np.inf),
            **dict.fromkeys(["gain", "handicap"], 0.0),
            **dict.fromkeys(["has_tried", "is_noisy", "rewinds", "is_finished"], False),
        }
    return state


def _migrate_loss(state: State) -> State:
    from torch import nn

    module = create_instance(nn.Module, state)
    added: State = {"label_smoothing": 0.0, "ignore_index": -100}
    if isinstance(module.loss, LegacyObject):  # the smoothed cross-entropy
        added |= {"label_smoothing": vars(module.loss)["smoothing"], "loss": None}
        del module.loss
    module.register_buffer("class_shares", None, persistent=False)
    return vars(module) | added


def _migrate_network(state: State) -> State:
    """Wrap the parameters, which the optimizer also holds, as an ensemble of one."""
    from torch import nn

    from skhv.hypervolume._legacy_network import LegacyNetwork

    module = create_instance(nn.Module, state)
    scales = dict(module.encoder.named_buffers())
    zeros = module.averages[-1].new_zeros(module.averages[-1].shape)
    module.members = LegacyNetwork(module.weights, scales, module.gate_gain)
    module.average = LegacyNetwork(module.averages, scales, module.gate_gain)
    module.register_buffer("log_shares", zeros)
    module.register_buffer("inverse_temperature", module.sharpness)
    module.register_buffer("bias", zeros.clone())
    module.register_buffer("label_noise", zeros.new_zeros(()))
    for name in "encoder", "weights", "averages", "sharpness", "gate_gain":
        delattr(module, name)
    return vars(module) | {"n_members": 1, "is_ahead": False}


MIGRATIONS: dict[str, Callable[[State], State]] = {
    "Domain": _migrate_domain,
    "DomainDisplay": _migrate_display,
    "DomainExplainer": _migrate_explainer,
    "HypervolumeLoss": _migrate_loss,
    "HypervolumeNetClassifier": _migrate_net,
    "Levels": _migrate_levels,
    "PlateauXiScheduler": _migrate_scheduler,
    "TabularNetwork": _migrate_network,
}
