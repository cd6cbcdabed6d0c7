"""A domain as plain JSON values, with the format and the migration of its pickle."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from skhv._data.features import Feature
from skhv._data.times import as_duration, format_duration
from skhv._serialization.data import dump_feature, load_feature
from skhv._serialization.versioning import FORMAT_VERSION, check_version, migrate_state
from skhv._validation import is_count, is_number
from skhv.domains._rules.conditions import Condition, Interval, Levels, OneHot

if TYPE_CHECKING:
    from skhv.domains._rules.domain import Domain

_KINDS: dict[str, Any] = {"interval": Interval, "levels": Levels, "one_hot": OneHot}
_LISTS = ("levels", "columns", "order")
_SHARES = ("coverage", "precision", "stability")
_INTERVALS = ("mean_interval", "observed_interval", "band")
_NUMBERS = ("mean", "distance", "observed_rate", "overall_mean", "overall_rate")


def encode(domain: "Domain") -> dict[str, Any]:
    """Return a domain's fields as JSON values."""
    # Lists of pairs, since JSON would turn an integer label into a string key.
    fields = {name: getattr(domain, name) for name in _names(domain)}
    return (
        {"format_version": FORMAT_VERSION}
        | fields
        | {key: fields[key] and list(fields[key]) for key in _INTERVALS}
        | {
            "conditions": [
                _encode_condition(*item) for item in fields["conditions"].items()
            ],
            "contributions": [
                [name, *part] for name, part in fields["contributions"].items()
            ],
            "positions": [list(item) for item in fields["positions"].items()],
            "features": list(map(dump_feature, fields["features"].values())),
        }
    )


def decode(stored: Any, cls: "type[Domain]") -> dict[str, Any]:
    """Return the fields that :func:`encode` stored, after checking each of them."""
    version = read_version(stored, "Domain", FORMAT_VERSION)
    try:
        return _decode_fields(stored, cls, version)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"This stored Domain is damaged: {error}") from error


def load_features(state: Mapping[str, Any]) -> dict[Any, Feature]:
    """Return the features of a domain's state by their names."""
    return {feature.name: feature for feature in map(load_feature, state["features"])}


def read_version(stored: Any, name: str, newest: int) -> int:
    """Return the format of a stored dict, or raise if it has none that can be read."""
    version: Any = stored.get("format_version") if isinstance(stored, Mapping) else None
    if not is_count(version):
        raise ValueError(
            f"This is not a stored {name}: it has no valid 'format_version'."
        )
    check_version(name, version, newest)
    return int(version)


def _encode_condition(name: Any, condition: Condition) -> dict[str, Any]:
    kind = next(key for key, cls in _KINDS.items() if type(condition) is cls)
    stored = {"column": name, "kind": kind}
    return stored | {key: _encode_value(v) for key, v in vars(condition).items()}


def _encode_value(value: Any) -> Any:
    if isinstance(value, np.timedelta64):
        return format_duration(value)
    if isinstance(value, np.datetime64):
        return str(value)
    return list(value) if isinstance(value, tuple) else value


def _decode_bound(end: Any) -> Any:
    if not isinstance(end, str) or not end.lstrip("-")[:1].isdigit():
        return end
    if " " in end:
        return as_duration(end)
    return np.datetime64(end) if "-" in end else end


def _decode_fields(stored: Mapping[str, Any], cls: Any, version: int) -> dict[str, Any]:
    fields = _current_fields(stored, cls, version, ["format_version"])
    for key in _NUMBERS:
        _check(fields[key] is None or is_number(fields[key]), key, fields[key])
    for key in _SHARES:
        _check(fields[key] is None or is_number(fields[key], 0, 1), key, fields[key])
    for key, kinds in {
        "meets_threshold": bool,
        "has_baseline": bool,
        "is_weighted": bool,
        "target_class": str | int | float | None,
        "threshold_class": str | int | float | None,
        "conditions": list,
        "contributions": list,
        "positions": list,
        "features": list,
    }.items():
        _check(isinstance(fields[key], kinds), key, fields[key])
    for key in _INTERVALS:
        if fields[key] is not None:
            low, high = fields[key]
            _check(is_number(low) and is_number(high, low), key, fields[key])
            fields[key] = (low, high)
    conditions = dict(_decode_condition(c, version) for c in fields["conditions"])
    _check(
        len(conditions) == len(fields["conditions"]), "conditions", "a repeated column"
    )
    contributions = {
        name: (mean, share) for name, mean, share in fields["contributions"]
    }
    _check(
        all(is_number(v) for part in contributions.values() for v in part),
        "contributions",
        contributions,
    )
    positions = dict(fields["positions"])
    _check(all(is_count(v, 0) for v in positions.values()), "positions", positions)
    return fields | {
        "conditions": conditions,
        "contributions": contributions,
        "positions": positions,
        "features": load_features(fields),
    }


def _decode_condition(stored: Mapping[str, Any], version: int) -> tuple[Any, Condition]:
    _check(stored.get("kind") in _KINDS, "a condition's kind", stored.get("kind"))
    cls = _KINDS[stored["kind"]]
    fields = _current_fields(stored, cls, version, ["column", "kind"])
    _check(isinstance(stored["column"], str | int), "column", stored["column"])
    for key, value in fields.items():
        if key in ("low", "high"):
            fields[key] = _decode_bound(value)
        else:
            _check(isinstance(value, list if key in _LISTS else bool), key, value)
    return stored["column"], cls(**fields)


def _current_fields(
    stored: Mapping[str, Any], cls: Any, version: int, other_keys: list[str]
) -> dict[str, Any]:
    """Return exactly the fields of a class, from a dict of any format."""
    stored = migrate_state(cls, dict(stored), version)
    if odd := set(stored) ^ {*other_keys, *_names(cls)}:
        raise ValueError(f"the keys {sorted(map(str, odd))} are absent or unknown.")
    return {name: stored[name] for name in _names(cls)}


def _names(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def _check(holds: bool, key: str, value: Any) -> None:
    if not holds:
        raise ValueError(f"{key} cannot be {value!r}.")
