"""The fitted estimators' attributes as plain values under explicit keys."""

from skhv._data.reading import as_table
from skhv._serialization.data import (
    dump_columns,
    dump_feature,
    dump_schema,
    load_columns,
    load_feature,
    load_schema,
)
from skhv._serialization.state import State, StateKeys
from skhv.domains._goal import Goal
from skhv.domains._metrics.metric import Metric
from skhv.domains._model_adapter.adapter import ModelAdapter
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._sampling.examples import Examples
from skhv.domains._sampling.membership import Membership
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._selection.search_space import SearchSettings
from skhv.domains._state import FitState

_ADAPTER = StateKeys(
    ModelAdapter,
    "estimator",
    "labels",
    "column_indices",
    "is_booster",
    "decision_threshold",
    "target_indices",
)
_EXAMPLES = StateKeys(Examples, "table", "weights", "blocks", "blanked")
_METRIC = StateKeys(Metric, "output", "classes", "class_indices", "model", "baseline")
_ROWS = StateKeys(
    EvaluationSet,
    *("source", "influential", "columns", "values", "metric_weights", "decisions"),
    *("y_true", "weights", "counts", "group_ids", "has_user_groups", "is_complete"),
    *("membership", "smoothed_values"),
)
_SETTINGS = StateKeys(
    SearchSettings,
    *("goal", "min_mean", "n_boxes", "max_conditions", "max_row_conditions"),
    *("max_levels", "min_coverage", "is_noisy", "bound_cost"),
)


def dump_explainer(attributes: State) -> State:
    """Return an explainer's attributes with no private class among them."""
    if (state := attributes.get("_state")) is None:
        return attributes
    space = state.features
    stored = {
        "metric": _METRIC.dump(
            state.metric,
            model=_dump_adapter(state.metric.model),
            baseline=_dump_adapter(state.metric.baseline),
        ),
        "features": list(map(dump_feature, space.features.values())),
        "searchable": space.searchable,
        "requested": space.requested,
        "constraints": space.constraints,
        "settings": _SETTINGS.dump(state.settings, goal=state.settings.goal.value),
        "rows": _ROWS.dump(
            state.rows,
            columns=dump_columns(state.rows.columns),
            membership=state.rows.membership.name,
        ),
        "is_weighted": state.is_weighted,
        "examples": _EXAMPLES.dump(state.examples, table=state.examples.table.native),
    }
    return attributes | {"_state": stored, "_schema": dump_schema(space.schema)}


def load_explainer(attributes: State) -> State:
    """Undo :func:`dump_explainer`."""
    if (stored := attributes.get("_state")) is None:
        return attributes
    schema = load_schema(attributes["_schema"])
    metric = _METRIC.load(
        stored["metric"],
        model=_load_adapter(stored["metric"]["model"]),
        baseline=_load_adapter(stored["metric"]["baseline"]),
    )
    features = {f.name: f for f in map(load_feature, stored["features"])}
    state = FitState(
        metric,
        FeatureSpace(
            schema,
            features,
            stored["searchable"],
            stored["requested"],
            stored["constraints"],
        ),
        _SETTINGS.load(stored["settings"], goal=Goal(stored["settings"]["goal"])),
        _ROWS.load(
            stored["rows"],
            columns=load_columns(stored["rows"]["columns"]),
            membership=Membership[stored["rows"]["membership"]],
        ),
        _EXAMPLES.load(stored["examples"], table=as_table(stored["examples"]["table"])),
        stored["is_weighted"],
    )
    return attributes | {"_state": state, "_schema": schema}


def dump_rule_list(attributes: State) -> State:
    """Return a rule list's attributes with no private class among them."""
    if "_schema" not in attributes:
        return attributes
    return attributes | {
        "_schema": dump_schema(attributes["_schema"]),
        "_adapter": _dump_adapter(attributes["_adapter"]),
    }


def load_rule_list(attributes: State) -> State:
    """Undo :func:`dump_rule_list`."""
    if "_schema" not in attributes:
        return attributes
    return attributes | {
        "_schema": load_schema(attributes["_schema"]),
        "_adapter": _load_adapter(attributes["_adapter"]),
    }


def _dump_adapter(adapter: ModelAdapter | None) -> State | None:
    return None if adapter is None else _ADAPTER.dump(adapter)


def _load_adapter(state: State | None) -> ModelAdapter | None:
    return None if state is None else _ADAPTER.load(state)
