"""The features that rules may use, and the user's constraints on them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Self

from skhv._data.column import Column
from skhv._data.column_spec import Kind
from skhv._data.features import (
    DerivedFeature,
    Feature,
    OneHotGroup,
    Presence,
    RawColumn,
    Word,
)
from skhv._data.schema import Schema
from skhv._data.selection import find_columns
from skhv._data.table import Table
from skhv._data.words import split_words, to_lowercase
from skhv._typing import Name
from skhv._validation import require
from skhv.domains._rules.conditions import Condition, Conditions
from skhv.domains._sampling.constraints import list_member_levels, parse_constraint


@dataclass(frozen=True)
class FeatureSpace:
    """The features of a schema, under the explainer's parameters.

    Attributes
    ----------
    schema : Schema
    features : dict
        By name. Each column belongs to one *base* feature, which is the column or its
        one-hot group. The other features are derived from a column.
    searchable : list of names
        The features that the search may restrict.
    requested : list of names
        The base features that the parameter ``features`` asks for, which rules may use
        even if the model ignores them.
    constraints : dict
        The conditions that every rule has.
    """

    schema: Schema
    features: dict[Name, Feature]
    searchable: list[Name]
    requested: list[Name]
    constraints: Conditions

    @classmethod
    def parse(
        cls,
        table: Table,
        schema: Schema,
        allowed: Any,
        one_hot_groups: Any = None,
        constraints: Any = None,
    ) -> Self:
        """Check the parameters against the table. ``allowed`` is ``features``."""
        owners = list(map(schema.create_column_feature, range(len(schema.names))))
        for members in one_hot_groups or ():
            indices = find_columns(members, table.names, "one_hot_groups")
            group = _create_group(table, indices, owners)
            for index in indices:
                owners[index] = group
        space = cls(schema, {feature.name: feature for feature in owners}, [], [], {})
        chosen = space.features
        if allowed is not None:
            chosen = {f.name: f for f, _ in space._find_features(allowed, "features")}
        searchable = [f for name, f in space.features.items() if name in chosen]
        searchable += [
            part
            for index in schema.specs
            if owners[index].name in chosen
            for part in schema.list_date_parts(table, index)
        ]
        space = space.add_searchable([*searchable, *chosen.values()])
        if allowed is not None:
            requested = dict.fromkeys(map(space.get_base_name, chosen))
            space = replace(space, requested=list(requested))
        is_dict = constraints is None or isinstance(constraints, Mapping)
        require(is_dict, "constraints", constraints, "a dict by column")
        features, rule = space._parse_rule(table, constraints or {}, "constraints")
        return replace(space, features=space.features | features, constraints=rule)

    def add_searchable(self, features: Iterable[Feature]) -> Self:
        """Return the space in which the search may also restrict these features."""
        added = {feature.name: feature for feature in features}
        searchable = list(dict.fromkeys([*self.searchable, *added]))
        return replace(self, features=self.features | added, searchable=searchable)

    @cached_property
    def base_features(self) -> dict[Name, Feature]:
        """The features that can change independently of each other."""
        features = self.features.items()
        return {n: f for n, f in features if not isinstance(f, DerivedFeature)}

    @cached_property
    def owner_names(self) -> list[Name]:
        """For each column, the name of the base feature that it belongs to."""
        owners = {s: n for n, f in self.base_features.items() for s in f.source_names}
        return [owners[name] for name in self.schema.names]

    def get_base_name(self, name: Name) -> Name:
        """Return the base feature that a feature is derived from, or else itself."""
        feature = self.features[name]
        return feature.column if isinstance(feature, DerivedFeature) else name

    def get_indices(self, name: Name) -> list[int]:
        """Return the indices of the columns that a feature reads."""
        sources = self.features[name].source_names
        return [self.schema.index_by_name[source] for source in sources]

    def list_text_columns(self) -> list[Name]:
        """Return the columns of free text whose words the search may use."""
        return [
            name
            for name in self.searchable
            if isinstance(self.features[name], Presence)
            and self.schema.get_kind(name) is Kind.TEXT
        ]

    def read(self, table: Table, names: Iterable[Name]) -> dict[Name, Column]:
        """Return some features' values in a table."""
        return {name: self.features[name].compute_values(table) for name in names}

    def get_domain_fields(self, rule: Conditions) -> dict[str, Any]:
        """Return the ``features`` and the ``positions`` of a rule's Domain."""
        features = {name: self.features[name] for name in rule}
        positions = {
            source: self.schema.index_by_name[source]
            for feature in features.values()
            for source in feature.source_names
        }
        return {"features": features, "positions": positions}

    def parse_limits(self, table: Table, chosen: Any) -> dict[Name, Condition | None]:
        """Read the ``features`` of recourse: a list, or a dict of their ranges."""
        features = [feature for feature, _ in self._find_features(chosen, "features")]
        require(features, "features", chosen, "one column or more")
        for feature in features:
            if isinstance(feature, DerivedFeature):
                raise ValueError(
                    f"features names {feature.name!r}, but recourse changes whole "
                    f"columns. Name {feature.column!r} instead."
                )
        ranges = chosen.items() if isinstance(chosen, Mapping) else ()
        given = {key: value for key, value in ranges if value is not None}
        limits: dict[Name, Any] = dict.fromkeys(feature.name for feature in features)
        return limits | self._parse_rule(table, given, "features")[1]

    def warn_about_columns(self, searched_names: Iterable[Name]) -> None:
        """Issue the warnings on the searched, constrained and opaque columns."""
        names = [*searched_names, *self.constraints]
        indices = {index for name in names for index in self.get_indices(name)}
        indices |= {
            index
            for index, spec in self.schema.specs.items()
            if spec.kind is Kind.OPAQUE and self.schema.names[index] in self.searchable
        }
        self.schema.warn_about_columns(indices, for_rules=True)

    def _find_features(self, chosen: Any, parameter: str) -> list[tuple[Feature, Name]]:
        """Return the features that a parameter lists, each with the name it used."""
        owners = [self.features[name] for name in self.owner_names]
        column_count = len(self.schema.names)
        others: list[Feature] = [
            f for f in self.features.values() if isinstance(f, OneHotGroup)
        ]
        if isinstance(chosen, Iterable) and not isinstance(chosen, str):
            chosen = list(chosen)
            others += filter(None, map(self.schema.find_derived_feature, chosen))
        owners += others
        names = self.schema.names + [feature.name for feature in others]
        indices = find_columns(chosen, names, parameter, column_count)
        return [(owners[index], names[index]) for index in indices]

    def _parse_rule(
        self, table: Table, given: Mapping[Any, Any], parameter: str
    ) -> tuple[dict[Name, Feature], dict[Name, Condition]]:
        """Return the features that a dict of constraints names, and its conditions."""
        features: dict[Name, Feature] = {}
        rule: dict[Name, Condition] = {}
        for key, value in given.items():
            ((feature, used_name),) = self._find_features([key], parameter)
            if isinstance(feature, OneHotGroup) and used_name in feature.members:
                value = list_member_levels(feature, used_name, value)
            elif isinstance(feature, Presence) and value is not None:
                feature, value = self._resolve_text_constraint(feature.name, value)
            require(feature.name not in rule, parameter, given, "one a feature")
            features[feature.name] = feature
            column = feature.compute_values(table)
            rule[feature.name] = parse_constraint(feature, column, value)
        return features, rule

    def _resolve_text_constraint(self, name: Name, value: Any) -> tuple[Feature, Any]:
        """Return the feature and value for a word of free text, or an ID's levels."""
        if self.schema.get_kind(name) is not Kind.TEXT:
            return RawColumn(name), value
        is_word = isinstance(value, str) and split_words(value) == [to_lowercase(value)]
        expected = (
            "one word, since the column is free text (for more words, use keys such "
            f"as '{name} contains \"word\"' with True)"
        )
        require(is_word, f"The constraint on {name!r}", value, expected)
        return Word(name, to_lowercase(value)), True


def _create_group(table: Table, indices: list[int], owners: list[Feature]) -> Feature:
    members = tuple(table.names[index] for index in indices)
    is_free = not any(isinstance(owners[index], OneHotGroup) for index in indices)
    is_valid = is_free and len(set(indices)) == len(indices) > 0
    require(is_valid, "one_hot_groups", members, "lists of columns that do not overlap")
    labels = [str(member) for member in members]
    # The words that the columns share: "port_Cork" and "port_Cobh" are of "port".
    words = zip(
        *(re.split(r"(?=[_=:. \[])", label)[:-1] for label in labels), strict=False
    )
    name = "".join(same[0] for same in takewhile(lambda w: len(set(w)) == 1, words))
    if not name or name in [*table.names, *(owner.name for owner in owners)]:
        name = f"{labels[0]}..{labels[-1]}"
    levels = table.column(indices[0]).levels or ()
    group = OneHotGroup(name, members, any(isinstance(v, bool) for v in levels))
    group.compute_values(table)  # which checks that the columns are one-hot
    return group
