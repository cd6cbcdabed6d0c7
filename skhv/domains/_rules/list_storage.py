"""A fitted rule list's attributes as plain JSON values."""

from typing import Any

import numpy as np

from skhv._data.schema import Schema
from skhv._serialization.state import State
from skhv._validation import is_number, require
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.storage import read_version

_FORMAT = 1


def encode(attributes: State) -> dict[str, Any]:
    """Return all that a list needs to predict and to print."""
    return {
        "format_version": _FORMAT,
        "classes": list(attributes["_labels"]),
        "columns": list(attributes["_schema"].names),
        "has_names": "feature_names_in_" in attributes,
        "rules": [rule.to_dict() for rule in attributes["rules_"]],
        "default": attributes["default_"].to_dict(),
        "fidelity": attributes["fidelity_"],
        "imitates": attributes["_imitates"],
    }


def decode(stored: Any) -> State:
    """Return the attributes that :func:`encode` stored, after checking them."""
    read_version(stored, "rule list", _FORMAT)
    try:
        rules = [
            Domain.from_dict(rule) for rule in [*stored["rules"], stored["default"]]
        ]
        labels, names, fidelity = (
            stored[k] for k in ("classes", "columns", "fidelity")
        )
        for rule in rules:
            require(rule.target_class in labels, "A class", rule.target_class, "listed")
            has_figures = None not in (rule.coverage, rule.precision)
            require(has_figures, "A rule", rule, "given its coverage and precision")
        require(not rules[-1].conditions, "default", rules[-1], "without conditions")
        require(is_number(fidelity, 0, 1), "fidelity", fidelity, "a share")
        named = (
            {"feature_names_in_": np.array(names, object)}
            if stored["has_names"]
            else {}
        )
        return named | {
            "rules_": rules[:-1],
            "default_": rules[-1],
            "fidelity_": fidelity,
            "classes_": np.array(labels),
            "estimator_": None,
            "n_features_in_": len(names),
            "_labels": list(labels),
            "_schema": Schema.from_names(list(names)),
            "_adapter": None,
            "_imitates": bool(stored["imitates"]),
        }
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"This stored rule list is damaged: {error!r}") from error
