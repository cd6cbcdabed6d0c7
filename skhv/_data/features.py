"""The features that a rule can name: columns, one-hot groups, date parts and words."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from skhv._data.column import Column
from skhv._data.column_spec import ColumnSpec, Kind
from skhv._data.date_parts import DATE_PARTS, WEEKDAYS, get_local_times
from skhv._data.parsing import TextFormat, parse_column
from skhv._data.table import Table
from skhv._data.time_format import TimeFormat
from skhv._data.words import WordIndex, split_words
from skhv._typing import Mask, Name

# The values of each date part that is a number, after whose last the first follows.
CYCLES = {"hour": range(24), "day": range(1, 32), "month": range(1, 13)}
RULE_DATE_PARTS = ("hour", "weekday", "day", "month")

_DATE_PART_NAME = re.compile(rf"({'|'.join(RULE_DATE_PARTS)})\((.+)\)", re.DOTALL)
_WORD_NAME = re.compile(r'(.+) contains "([^"]+)"', re.DOTALL)


class Feature(ABC):
    """Values that follow from some of a table's columns, under a ``name``."""

    name: Name

    @property
    @abstractmethod
    def source_names(self) -> tuple[Name, ...]:
        """The names of the columns that the feature reads."""

    @abstractmethod
    def compute_values(self, table: Table) -> Column:
        """Return the feature's value for each row of a table."""

    def format_label(self, labels: Mapping[Name, str]) -> Name:
        """Return the name to print, given other ``labels`` for some names."""
        return labels.get(self.name, self.name)


@dataclass(frozen=True)
class RawColumn(Feature):
    """A column itself.

    Attributes
    ----------
    name : str or int
    text_format : NumberFormat, TimeFormat or None
        The spelling of numbers or times that the column holds as text.
    is_categorical : bool
        Whether the user declared its values to be unordered levels.
    """

    name: Name
    text_format: TextFormat | None = None
    is_categorical: bool = False

    @property
    def source_names(self) -> tuple[Name, ...]:
        return (self.name,)

    def compute_values(self, table: Table) -> Column:
        column = table.get_column(self.name)
        if self.is_categorical:
            return replace(column.as_levels(), order=())
        if self.text_format is not None:
            column = _parse_once(table, self.name, self.text_format)
        return column


@dataclass(frozen=True)
class Presence(Feature):
    """Whether free text or an identifier is missing, with none of its values."""

    name: Name

    @property
    def source_names(self) -> tuple[Name, ...]:
        return (self.name,)

    def compute_values(self, table: Table) -> Column:
        missing = table.get_column(self.name).missing
        return Column(np.zeros(len(missing), np.intp), missing, ("present",))


@dataclass(frozen=True)
class OneHotGroup(Feature):
    """A category whose levels are the names of its one-hot ``members``."""

    name: Name
    members: tuple[Name, ...]
    is_boolean: bool = False

    @property
    def source_names(self) -> tuple[Name, ...]:
        return self.members

    def compute_values(self, table: Table) -> Column:
        flags = []
        for member in self.members:
            column = table.get_column(member).as_levels()
            levels = column.levels
            if levels is None or column.missing.any() or not set(levels) <= {0, 1}:
                raise ValueError(
                    f"The one-hot column {member!r} must hold only 0 and 1."
                )
            flags.append(np.array(levels, dtype=bool)[column.values])
        is_set = np.array(flags)
        set_counts = is_set.sum(axis=0)
        if conflict_count := np.count_nonzero(set_counts > 1):
            raise ValueError(
                f"The columns {list(self.members)} are not one-hot: some rows set more "
                f"than one of them ({conflict_count} found)."
            )
        return Column(is_set.argmax(axis=0), set_counts == 0, self.members)


class DerivedFeature(Feature):
    """A function of one ``column``, which changes only when that column does."""

    column: Name

    @property
    def name(self) -> Name:  # type: ignore[override]
        return self._format_name(self.column)

    @property
    def source_names(self) -> tuple[Name, ...]:
        return (self.column,)

    def format_label(self, labels: Mapping[Name, str]) -> Name:
        default = self._format_name(labels.get(self.column, self.column))
        return labels.get(self.name, default)

    @abstractmethod
    def _format_name(self, column: Name) -> str: ...


@dataclass(frozen=True)
class DatePart(DerivedFeature):
    """The hour, the weekday, the day of the month or the month of a time column.

    The last four attributes are those of the column's :class:`ColumnSpec`.
    """

    column: Name
    part: str
    text_format: TimeFormat | None = None
    has_zone: bool | None = None
    time_zone: str | None = None
    utc_offset: int | None = None

    @property
    def cycle(self) -> range | None:
        """All the values of a part that is a number. Weekdays are levels."""
        return CYCLES.get(self.part)

    def compute_values(self, table: Table) -> Column:
        key = "local_times", self.column, self.text_format, self.time_zone
        times = table.memoize(key, lambda: self._compute_local_times(table))
        values = DATE_PARTS[self.part](times.values) * ~times.missing
        if self.cycle is None:
            return Column(values, times.missing, WEEKDAYS)
        return Column(values + self.cycle.start, times.missing)

    def _compute_local_times(self, table: Table) -> Column:
        column = table.get_column(self.column)
        if self.text_format is not None:
            column = _parse_once(table, self.column, self.text_format)
        spec = ColumnSpec(Kind.TIME, has_zone=self.has_zone, utc_offset=self.utc_offset)
        times = spec.read_times(column, self.column)
        return Column(get_local_times(times, self.time_zone), times.missing)

    def _format_name(self, column: Name) -> str:
        return f"{self.part}({column})"


@dataclass(frozen=True)
class Word(DerivedFeature):
    """Whether a text contains a lowercase ``word``. A missing text contains none."""

    column: Name
    word: str

    def __post_init__(self) -> None:
        if split_words(self.word) != [self.word]:
            raise ValueError(
                f"The word for the column {self.column!r} must be one lowercase word "
                f"of two or more letters or digits; got {self.word!r}."
            )

    def compute_values(self, table: Table) -> Column:
        has_word = table.memoize((self,), lambda: self._find_rows(table))
        return Column(has_word.astype(np.int8), np.zeros_like(has_word), (False, True))

    def _find_rows(self, table: Table) -> Mask:
        column = table.get_column(self.column)
        index = table.memoize(("word_index", self.column), lambda: WordIndex(column))
        return index.find_rows(self.word)

    def _format_name(self, column: Name) -> str:
        return f'{column} contains "{self.word}"'


def get_cycle(feature: Feature) -> range | None:
    """Return all the values of a feature whose ranges may wrap around."""
    return feature.cycle if isinstance(feature, DatePart) else None


def parse_feature_name(name: Name) -> DatePart | Word | None:
    """Return the date part or the word that a name spells, if it spells one."""
    if match := _DATE_PART_NAME.fullmatch(str(name)):
        return DatePart(match[2], match[1])
    if match := _WORD_NAME.fullmatch(str(name)):
        return Word(match[1], match[2])
    return None


def _parse_once(table: Table, name: Name, text_format: TextFormat) -> Column:
    if table.is_converted and table.get_column(name).levels is None:
        return table.get_column(name)
    return table.memoize(
        ("parsed", name, text_format),
        lambda: parse_column(table.get_column(name), text_format, name, "warn"),
    )
