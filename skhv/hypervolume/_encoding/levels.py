"""A categorical column's levels, and target statistics for those too rare to embed."""

import datetime as dt
import math
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from skhv._data.column import Column, as_floats
from skhv._data.inference import FEW_LEVELS
from skhv._data.parsing import convert_to_number
from skhv._data.times import as_time
from skhv._typing import Array, Indices

# A column of few levels has an embedding for each. In another, a level needs many rows.
_ROWS_TO_EMBED = 100
_MAX_EMBEDDED = 1024
_MAX_CONTRASTS = 8
_N_FOLDS = 10
_STREAM_SLOTS = 4096


@dataclass
class Vocabulary:
    """Codes for a column's levels, from the most frequent. A gap is a level.

    The network embeds the first ``n_embedded``. Each other level has a row in
    ``statistics``, whose last row stands for the embedded and the unknown levels. No
    level has both: beside an embedding, which can learn the level's total, statistics
    that leave a fold out would give away that fold's labels.

    A stream's levels are all embedded, and those that its first chunk lacks are hashed
    into the last ``n_hashed`` codes.
    """

    code_of: dict[str | None, int]
    n_embedded: int
    statistics: Array
    n_hashed: int = 0
    by_alias: dict[str | None, int] = field(default_factory=dict)

    @classmethod
    def learn(cls, column: Column, n_classes: int, is_stream: bool) -> Self:
        """Count a column's levels. Their statistics are 0 for now."""
        codes, distinct = column.factorize()
        counts: dict[str | None, int] = {}
        for item, count in zip([None, *distinct], np.bincount(codes + 1), strict=False):
            key = _get_level_key(item)
            counts[key] = counts.get(key, 0) + int(count)
        # Where most rows have a level of their own, those are IDs and will not recur.
        is_id = sum(n == 1 for n in counts.values()) > max(len(codes) / 2, FEW_LEVELS)
        kept = [key for key, n in counts.items() if n > (is_id and not is_stream)]
        kept.sort(key=lambda key: (-counts[key], key is None, key))
        is_many = len(kept) > FEW_LEVELS or is_id
        n_embedded, n_hashed = len(kept), 0
        if is_stream:
            n_hashed = _STREAM_SLOTS if is_many else FEW_LEVELS
        elif is_many:
            frequent = sum(counts[key] >= _ROWS_TO_EMBED for key in kept)
            n_embedded = min(frequent, _MAX_EMBEDDED)
        statistics = np.zeros(
            (len(kept) - n_embedded + 1, n_statistics(n_classes)), "f4"
        )
        code_of = {key: code for code, key in enumerate(kept)}
        # Where levels share an alias, it goes to the most frequent.
        by_alias = {_get_alias(key): code_of[key] for key in reversed(kept)}
        by_alias.pop(None, None)
        return cls(code_of, n_embedded + n_hashed, statistics, n_hashed, by_alias)

    @property
    def n_rare(self) -> int:
        """The number of levels that are not embedded."""
        return len(self.statistics) - 1

    def codes(self, column: Column) -> Indices:
        """Return each value's code, or -1 for a level that has none."""
        codes, distinct = column.factorize()
        return np.array([*map(self._code, distinct), self._code(None)])[codes]

    def _code(self, item: Any) -> int:
        code = self.code_of.get(key := _get_level_key(item))
        if code is None and self.by_alias:
            code = self.by_alias.get(_get_alias(key))
        if code is None and self.n_hashed:
            code = len(self.code_of) + zlib.crc32(ascii(key).encode()) % self.n_hashed
        return -1 if code is None else code

    def look_up(self, codes: Array) -> Array:
        """Return the statistics of these codes."""
        return self.statistics[self._rare_position(codes)]

    def cross_fit(
        self,
        codes: Array,
        labels: Indices,
        weights: Array,
        units: Indices,
        n_classes: int,
    ) -> tuple[Array, Array]:
        """Return statistics by level, and by row without the labels of its own fold.

        scikit-learn's ``TargetEncoder`` takes no weights, and has a column a class.
        """
        contrasts = _contrasts(n_classes)
        contrasts -= np.bincount(labels, weights, n_classes) @ contrasts / weights.sum()
        terms = np.column_stack([np.ones(n_classes), contrasts])
        position = self._rare_position(codes)

        def sums(rows: Any) -> Array:
            cells = position[rows], labels[rows]
            shape = self.n_rare + 1, n_classes
            by_level = sparse.csr_array((weights[rows], cells), shape) @ terms
            by_level[-1] = 0
            return by_level

        total, by_row = sums(slice(None)), np.empty((len(codes), terms.shape[1]), "f4")
        # By a hash: a seeded generator could repeat the draws that made the column.
        folds = pd.util.hash_array(units) % _N_FOLDS
        for fold in range(_N_FOLDS):
            rows = np.flatnonzero(folds == fold)
            by_row[rows] = _statistics((total - sums(rows))[position[rows]])
        return _statistics(total), by_row

    def _rare_position(self, codes: Array) -> Indices:
        position = codes.astype(np.intp) - self.n_embedded
        return np.where(position < 0, self.n_rare, position)


def _get_level_key(item: Any) -> str | None:
    """Return a level's key, in which 1, 1.0, True and "1" agree."""
    if item is None or isinstance(item, str):
        return item
    if isinstance(item, Integral) and not isinstance(item, np.timedelta64):
        return str(int(item))
    if (number := _convert_level_to_number(item)) is None:
        return str(item)
    return str(int(number) if number.is_integer() else number)


def _get_alias(key: str | None) -> str | None:
    """Return the key that a level keeps in other types, as "007" and 7.0 share one."""
    if key is None:
        return None
    number = {"true": 1.0, "false": 0.0}.get(key.lower(), math.nan)
    if key[:1].isdigit():
        with suppress(ValueError):
            number = float(as_floats(as_time(key)))
    with suppress(ValueError):
        number = float(key)
    if not abs(number) < 2**53:
        return None
    # To the digits that a float32 has.
    return f"{number:.0f}" if number.is_integer() else f"{number:.6e}"


def _convert_level_to_number(item: Any) -> float | None:
    if isinstance(item, dt.date | np.datetime64 | pd.Period):
        return float(as_floats(as_time(getattr(item, "start_time", item))))
    return convert_to_number(item)


def n_statistics(n_classes: int) -> int:
    """Return how many numbers stand for a rare level."""
    return 1 + min(n_classes - 1, _MAX_CONTRASTS)


def _contrasts(n_classes: int) -> Array:
    """Return a vector for each class: a simplex's corners, or a projection of many."""
    if n_classes - 1 <= _MAX_CONTRASTS:
        return linalg.helmert(n_classes).T
    return np.random.default_rng(0).normal(size=(n_classes, _MAX_CONTRASTS))


def _statistics(sums: Array) -> Array:
    """Return the log count, and the contrasts' means with one average row added."""
    count = np.maximum(sums[:, :1], 0)
    return np.hstack([np.log1p(count), sums[:, 1:] / (count + 1)]).astype(np.float32)
