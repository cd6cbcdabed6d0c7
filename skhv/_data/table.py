"""The user's array or frame: reading its columns, and making rows just like its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from skhv._data.column import Column
from skhv._typing import Array, Indices, Mask, Name

# By a column's index: which of the new rows get new values, and those values.
Changes = Mapping[int, tuple[Mask, Array]]
_Value = TypeVar("_Value")


class Table(ABC):
    """The user's rows. ``native`` is what the model takes, and is never changed.

    ``convert`` is applied to each column, with its index, when it is first read.
    """

    def __init__(
        self,
        native: Any,
        names: Sequence[Name],
        convert: Callable[[int, Column], Column] | None = None,
    ) -> None:
        self.native = native
        self.names = list(names)
        self._convert = convert
        self._cache: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return int(self.native.shape[0])

    @property
    def is_converted(self) -> bool:
        """Whether a schema parses the columns that hold numbers or times as text."""
        return self._convert is not None

    def column(self, index: int) -> Column:
        """Return a column, reading it on first use."""
        if index not in self._cache:
            column = self._read(index)
            if self._convert is not None:
                column = self._convert(index, column)
            self._cache[index] = column
        return self._cache[index]

    def get_index(self, name: Name) -> int:
        """Return the index of the column with this name."""
        if name not in self._index_by_name:
            raise ValueError(f"X lacks the column {name!r}; it has {self.names}.")
        return self._index_by_name[name]

    def get_column(self, name: Name) -> Column:
        """Return the column with this name."""
        return self.column(self.get_index(name))

    def memoize(self, key: tuple[Any, ...], compute: Callable[[], _Value]) -> _Value:
        """Return a value that several features derive from a column, computed once."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def take(self, rows: Indices) -> "Table":
        """Return a copy of some rows."""
        return type(self)(self._take(rows), self.names, self._convert)

    @abstractmethod
    def select_columns(self, indices: Sequence[int]) -> Any:
        """Return some columns in the native form."""

    @abstractmethod
    def to_matrix(self) -> Array:
        """Return the values as one matrix, the fastest way to read few rows."""

    @abstractmethod
    def list_non_numeric(self) -> list[int]:
        """Return the indices of the columns whose dtype is not integer or float."""

    @cached_property
    def _index_by_name(self) -> dict[Name, int]:
        return {name: index for index, name in enumerate(self.names)}

    def has_categories(self, index: int) -> bool:
        """Tell whether a column's dtype is categorical."""
        return False

    def list_categories(self, index: int) -> list[Any]:
        """Return the levels that a column's dtype lists."""
        return []

    @abstractmethod
    def mix(self, donors: Sequence[Indices], changes: Changes) -> Any:
        """Return native rows, with column ``j`` from the rows ``donors[j]``."""

    def from_items(self, items: Sequence[Sequence[Any]]) -> "Table":
        """Return rows, given by column, in those of our dtypes that can hold them."""
        return type(self)(self._from_items(items), self.names)

    def concatenate_rows(self, other: "Table") -> "Table":
        """Return these rows, and then some that :meth:`from_items` could have made."""
        return type(self)(self._concatenate_rows(other.native), self.names)

    @abstractmethod
    def list_items(self) -> list[list[Any]]:
        """Return the values as Python objects, by column."""

    @abstractmethod
    def has_form_of(self, X: Any) -> bool:
        """Tell whether ``X`` has this table's library, columns and dtypes."""

    @abstractmethod
    def _from_items(self, items: Sequence[Sequence[Any]]) -> Any: ...

    @abstractmethod
    def _concatenate_rows(self, native: Any) -> Any: ...

    @abstractmethod
    def _read(self, index: int) -> Column: ...

    @abstractmethod
    def _take(self, rows: Indices) -> Any: ...
