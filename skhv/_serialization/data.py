"""The states of columns, schemas and features. Those of features are JSON values."""

from collections.abc import Mapping
from typing import Any

from skhv._data.column import Column
from skhv._data.column_spec import ColumnSpec, Kind
from skhv._data.features import (
    DatePart,
    Feature,
    OneHotGroup,
    Presence,
    RawColumn,
    Word,
)
from skhv._data.number_format import NumberFormat
from skhv._data.schema import Schema
from skhv._data.time_format import TimeFormat
from skhv._serialization.state import State, StateKeys
from skhv._typing import Name

_COLUMN = StateKeys(
    Column,
    *("values", "missing", "levels", "utc", "converted", "opaque", "order"),
    *("time_zone", "local_times", "objects"),
)
_SPEC = StateKeys(
    ColumnSpec,
    *("kind", "text_format", "has_zone", "time_zone", "levels", "unseen_fraction"),
    *("utc_offset", "is_lenient"),
)
# The classes whose states have a "type".
_KEYS_BY_TYPE: dict[str, StateKeys[Any]] = {
    "column": StateKeys(RawColumn, "name", "text_format", "is_categorical"),
    "presence": StateKeys(Presence, "name"),
    "one_hot_group": StateKeys(OneHotGroup, "name", "members", "is_boolean"),
    "date_part": StateKeys(
        DatePart, "column", "part", "text_format", "has_zone", "time_zone", "utc_offset"
    ),
    "word": StateKeys(Word, "column", "word"),
    "number_format": StateKeys(
        NumberFormat,
        "decimal",
        "separators",
        "prefix",
        "suffix",
        "symbols",
        "na_values",
    ),
    "time_format": StateKeys(TimeFormat, "pattern", "has_offset", "na_values"),
}
_TYPE_BY_CLASS = {keys.cls: name for name, keys in _KEYS_BY_TYPE.items()}


def dump_columns(columns: Mapping[Name, Column]) -> dict[Name, State]:
    """Return the state of each column."""
    return {name: _COLUMN.dump(column) for name, column in columns.items()}


def load_columns(states: Mapping[Name, State]) -> dict[Name, Column]:
    """Undo :func:`dump_columns`."""
    return {name: _COLUMN.load(state) for name, state in states.items()}


def dump_schema(schema: Schema) -> State:
    """Return the state of a schema."""
    specs = {
        index: _SPEC.dump(
            spec, kind=spec.kind.value, text_format=_dump_value(spec.text_format)
        )
        for index, spec in schema.specs.items()
    }
    return {
        "names": schema.names,
        "specs": specs,
        "declared_indices": schema.declared_indices,
    }


def load_schema(state: State) -> Schema:
    """Undo :func:`dump_schema`."""
    specs = {
        index: _SPEC.load(
            spec, kind=Kind(spec["kind"]), text_format=_load_value(spec["text_format"])
        )
        for index, spec in state["specs"].items()
    }
    return Schema(state["names"], specs, state["declared_indices"])


def dump_feature(feature: Feature) -> State:
    """Return the state of a feature."""
    return _dump_value(feature)


def load_feature(state: State) -> Feature:
    """Undo :func:`dump_feature`."""
    if not isinstance(feature := _load_value(state), Feature):
        raise TypeError(f"{state!r} is not the state of a feature.")
    return feature


def _dump_value(value: Any) -> Any:
    if type_name := _TYPE_BY_CLASS.get(type(value)):
        fields = _KEYS_BY_TYPE[type_name].dump(value)
        return {"type": type_name} | {key: _dump_value(v) for key, v in fields.items()}
    return list(value) if isinstance(value, tuple) else value


def _load_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        fields = {key: _load_value(field) for key, field in value.items()}
        return _KEYS_BY_TYPE[value["type"]].load(fields)
    return tuple(value) if isinstance(value, list) else value
