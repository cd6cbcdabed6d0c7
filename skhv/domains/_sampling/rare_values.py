"""Rows without their rare words and levels, by which a model can memorize a row."""

import re
from collections import Counter

import numpy as np

from skhv._data.column import Column
from skhv._data.column_spec import Kind
from skhv._data.inference import MIN_LEVEL_ROWS
from skhv._data.table import Changes
from skhv._typing import Array, Indices
from skhv.domains._sampling.mixing import Mixer

# A vectorizer often drops the words that occur once, so those twice are removed too.
_MAX_RARE_COUNT = 2
_WORD = re.compile(r"\w+")


def remove_rare_words(mixer: Mixer, donors: Indices) -> Changes:
    """Return the changes that remove the rarest words from rows of ``mixer.mix``."""
    space, changes = mixer.space, {}
    for index, name in enumerate(space.schema.names):
        # A categorical dtype cannot hold new texts.
        is_text = space.schema.get_kind(name) is Kind.TEXT
        if is_text and not mixer.table.has_categories(index):
            column = mixer.table.column(index).take(donors[mixer.block_of[name]])
            changes[index] = ~column.missing, _remove_from_texts(column)
    return changes


def replace_rare_levels(
    mixer: Mixer, donors: Indices, rng: np.random.Generator
) -> Indices:
    """Return the donors, with a random one for each level that few rows have."""
    donors = donors.copy()
    for rows, names in zip(donors, mixer.blocks, strict=True):
        column = mixer.columns[names[0]]
        if column.levels and not column.is_ordered:
            counts = np.bincount(column.values)
            is_rare = counts[column.values[rows]] < MIN_LEVEL_ROWS
            rows[is_rare] = rng.integers(len(mixer.table), size=is_rare.sum())
    return donors


def _remove_from_texts(column: Column) -> Array:
    """Return the texts of the rows that have one, less their rarest words."""
    codes, indices = np.unique(column.values[~column.missing], return_inverse=True)
    texts = [str((column.levels or ())[code]) for code in codes]
    counts = Counter(_WORD.findall(" ".join(texts).lower()))

    def replace_word(match: re.Match[str]) -> str:
        return "" if counts[match[0].lower()] <= _MAX_RARE_COUNT else match[0]

    return np.array([_WORD.sub(replace_word, text) for text in texts], object)[indices]
