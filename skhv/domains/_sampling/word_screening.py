"""Adding the words of free text that go with a metric to the searched features."""

from collections.abc import Collection

from skhv._data.features import Word
from skhv._typing import Floats, Name
from skhv.domains._sampling.dataset import Dataset
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._statistics.screening import screen_words

# A Chernoff bound is about five times the p-value here, so 1% of noise has a word.
_SIGNIFICANCE = 0.05


def add_screened_words(
    space: FeatureSpace, names: Collection[Name], sample: Dataset, values: Floats
) -> FeatureSpace:
    """Return the space with the significant words of the text columns among ``names``.

    ``values`` has shape (n_rows, n_targets), for the rows of the ``sample``.
    """
    text_columns = [name for name in space.list_text_columns() if name in names]
    words = [
        Word(name, word)
        for name in text_columns
        for word in screen_words(
            sample.table.get_column(name),
            values,
            sample.weights,
            sample.assign_blocks(values[:, 0], sample.weights),
            _SIGNIFICANCE / len(text_columns),
        )
    ]
    return space.add_searchable(words) if words else space
