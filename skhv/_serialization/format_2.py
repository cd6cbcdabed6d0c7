"""Conversion of format 2, which 0.2.0 wrote, to format 3.

A converted model reads each column as 0.2.0 did, even where a new fit would not.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from skhv._serialization.state import State, create_instance
from skhv._typing import Name

_CALENDAR_PARTS = ["fractional_hour", "weekday", "day", "day_of_year"]
_PRIVATE_KEYS = {
    "_adapter": "model_adapter",
    "_calibration": "calibration",
    "_encoder": "encoder",
    "_imitates": "imitates_model",
    "_labels": "labels",
    "_recipe": "training_config",
    "_rng": "random_generator",
    "_schema": "schema",
    "_seed": "seed",
    "_stack": "stack",
    "_state": "fit_state",
    "_summary": "summary_columns",
}


def _group_private_keys(state: State) -> State:
    """Move the values that were under private attributes' names to their keys."""
    state = dict(state)
    private = {
        key: state.pop(old) for old, key in _PRIVATE_KEYS.items() if old in state
    }
    return state | {"_skhv_private": private}


def _create_spec(kind: str, **fields: Any) -> State:
    unknown = dict.fromkeys(
        ["text_format", "has_zone", "time_zone", "utc_offset", "levels"]
    )
    return (
        {"kind": kind, "unseen_fraction": 0.0, "is_lenient": False} | unknown | fields
    )


def _create_schema(names: list[Name], specs: dict[int, State] | None = None) -> State:
    """Return a schema that by default leaves each column as it is."""
    if specs is None:
        specs = dict.fromkeys(range(len(names)), _create_spec("category"))
    return {"names": names, "specs": specs, "declared_indices": frozenset()}


def _create_column_feature(name: Name, is_categorical: bool = False) -> State:
    fields = {"name": name, "text_format": None, "is_categorical": is_categorical}
    return {"type": "column"} | fields


def _migrate_columns(columns: Mapping[Name, State]) -> dict[Name, State]:
    added = dict.fromkeys(["time_zone", "local_times", "objects"])
    return {name: added | column for name, column in columns.items()}


def _migrate_domain(state: State) -> State:
    """Mark each name as a column's, even if it is spelled like a date part."""
    conditions = state.get("conditions", ())
    if not isinstance(conditions, Mapping):  # the list of to_dict
        conditions = [condition.get("column") for condition in conditions]
    state = dict(state)
    kind = "segment"
    if state.pop("for_row", False):
        kind = "recourse" if state.get("precision_on") == "changed" else "local"
    elif state.get("mean") is None and state.get("precision") is not None:
        kind = "list_rule"
    return state | {
        "features": list(map(_create_column_feature, conditions)),
        "kind": kind,
        "decision_threshold": None,
        "threshold_class": None,
    }


def _migrate_display(state: State) -> State:
    return state | {"columns": _migrate_columns(state["columns"])}


def _migrate_rule_list(state: State) -> State:
    state = {"text_features": "auto"} | state
    if "_names" in state:
        state["_schema"] = _create_schema(state.pop("_names"))
        state["_adapter"] = _create_adapter(state["estimator_"], state["_labels"])
    return state


def _migrate_rows(rows: State, y_true: Any) -> State:
    """Extend the real rows' labels over the synthetic ones, and fix the groups."""
    membership = "SUSPECTED" if rows["looks_trained_on"] else "UNDETECTED"
    return rows | {
        "columns": _migrate_columns(rows["columns"]),
        "metric_weights": np.ones(rows["values"].shape, dtype=bool),
        "y_true": None if y_true is None else np.resize(y_true, len(rows["values"])),
        "smoothed_values": None,
        "has_user_groups": True,
        "is_complete": rows["is_whole"],
        "membership": "MEMORIZED" if rows["source"] == "synthetic" else membership,
    }


def _migrate_explainer(state: State) -> State:
    state = {"text_features": "auto", "held_out": "auto", "cv": None} | state
    state.pop("_names", None)
    if (fitted := state.get("_state")) is None:
        return state
    name_by_index: dict[int, Name] = {}
    for feature in fitted["features"]:
        names = feature["members"] or [feature["name"]]
        name_by_index.update(zip(feature["positions"], names, strict=True))
    state["_schema"] = _create_schema([name_by_index[j] for j in sorted(name_by_index)])
    old = fitted["question"]
    metric = {
        "output": old["kind"],
        "classes": old["labels"],
        "class_indices": old["targets"],
    }
    for key, model in ("model", state["estimator_"]), ("baseline", old["baseline"]):
        metric[key] = _create_adapter(
            model, old["labels"], old["decision_threshold"], old["targets"]
        )
    state["_state"] = fitted | {
        "metric": metric,
        "features": list(map(_migrate_feature, fitted["features"])),
        "requested": [],
        "rows": _migrate_rows(fitted["rows"], fitted["truth"]),
    }
    return state


def _migrate_feature(feature: State) -> State:
    if not feature["members"]:
        return _create_column_feature(feature["name"], feature["categorical"])
    return {
        "type": "one_hot_group",
        "name": feature["name"],
        "members": list(feature["members"]),
        "is_boolean": feature["boolean"],
    }


def _create_adapter(
    estimator: Any,
    labels: list[Any],
    decision_threshold: float | None = None,
    target_indices: Sequence[int] = (),
) -> State | None:
    """Return the adapter that passes all columns to the model's own methods."""
    if estimator is None:
        return None
    return {
        "estimator": estimator,
        "labels": labels,
        "column_indices": None,
        "is_booster": False,
        "decision_threshold": decision_threshold,
        "target_indices": target_indices,
    }


def _migrate_net(state: State) -> State:
    defaults: State = {"text_features": "auto", "stacking": True}
    state = defaults | state
    if "_recipe" in state:
        state["_recipe"] = state["_recipe"] | {
            "short_patience": None,
            "batch_size": 256,
            "forward_flops": 0 if state["module"] is None else np.inf,
        }
        state["_stack"] = None
    calibration: Any = getattr(state.get("module_"), "calibration", None)
    if state.get("_calibration") and hasattr(calibration, "label_noise"):
        # After partial_fit it was held outside the network, whose own was the identity.
        for name, value in state["_calibration"].items():
            getattr(calibration, name).fill_(value)
        # It scaled the prior too.
        calibration.bias = (calibration.inverse_temperature - 1) * calibration.log_prior
        state["_calibration"] = None
    if (encoder := state.get("_encoder")) is None:
        return state
    kept_keys = ["numbers", "offset", "unit", "levels", "sparse_columns", "projection"]
    indices = sorted({*encoder["lenient"], *encoder["times"], *encoder["levels"]})
    specs = {index: _migrate_encoded_column(encoder, index) for index in indices}
    state["_encoder"] = {key: encoder[key] for key in kept_keys} | {
        "schema": _create_schema(encoder["names"], specs),
        "date_parts": dict.fromkeys(encoder["times"], _CALENDAR_PARTS),
        "words": {},
    }
    return state


def _migrate_scheduler(state: State) -> State:
    if "schedule_" not in state:
        return state
    added = {
        "uncertain_cost": np.inf,
        "short_patience": None,
        "has_progressed": True,
        "network_reference": np.inf,
    }
    return state | {"schedule_": state["schedule_"] | added}


def _migrate_network(state: State) -> State:
    """Move the calibration from the network's buffers into a module of its own."""
    from torch import nn

    from skhv.hypervolume._calibration import Calibration

    network = create_instance(nn.Module, state)
    network.calibration = Calibration(
        float(network.inverse_temperature),
        float(network.label_noise),
        log_prior=np.zeros(len(network.bias)),
    ).to(network.bias)
    network.calibration.log_prior = network.log_shares
    network.calibration.bias = network.bias
    for name in "inverse_temperature", "label_noise", "log_shares", "bias":
        delattr(network, name)
    for members in network.members, network.average:
        members.activation = "gelu"
        members.activation_scale = 1.0
    return vars(network)


def _migrate_encoded_column(encoder: State, index: int) -> State:
    """Return the spec of a column that 0.2.0 read as levels, as times or from text."""
    fields: State = {"is_lenient": index in encoder["lenient"]}
    if index in encoder["times"]:
        has_zone = encoder["zoned"][encoder["times"].index(index)]
        text_format = {
            "type": "time_format",
            "pattern": "ISO8601",
            "has_offset": bool(has_zone),
            "na_values": [],
        }
        return _create_spec(
            "time",
            text_format=text_format,
            has_zone=has_zone,
            time_zone="UTC",
            **fields,
        )
    if index not in encoder["levels"]:
        return _create_spec("number", **fields)
    levels = frozenset(encoder["levels"][index]["code_of"]) - {None}
    fields = {"levels": levels, "unseen_fraction": 1.0, "is_lenient": True}
    if index not in encoder["numbers"]:
        return _create_spec("category", **fields)
    numbers = pd.to_numeric(texts := sorted(levels), errors="coerce")
    text_format = {
        "type": "number_format",
        "decimal": ".",
        **dict.fromkeys(["separators", "prefix", "suffix", "symbols"], ""),
        "na_values": list(compress(texts, pd.isna(numbers))),
    }
    return _create_spec("number", text_format=text_format, **fields)


MIGRATIONS: dict[str, Callable[[State], State]] = {
    "Domain": _migrate_domain,
    "DomainDisplay": _migrate_display,
    "DomainExplainer": lambda state: _group_private_keys(_migrate_explainer(state)),
    "HypervolumeNetClassifier": lambda state: _group_private_keys(_migrate_net(state)),
    "PlateauXiScheduler": _migrate_scheduler,
    "TabularNetwork": _migrate_network,
    "RuleListClassifier": lambda state: _group_private_keys(_migrate_rule_list(state)),
}
