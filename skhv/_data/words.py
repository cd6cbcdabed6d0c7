"""The words of free text, defined so that every export finds the same ones."""

import re
from collections.abc import Callable
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse

from skhv._data.column import Column
from skhv._typing import Array, Indices, Mask

# Digits and the letters of most scripts. These are explicit ranges, since \w and \b
# differ between Python, polars and each SQL engine.
WORD_CHARACTERS = "0-9a-zÀ-ÖØ-öø-ῼぁ-힣"
_WORD = re.compile(f"[{WORD_CHARACTERS}]{{2,}}")


def to_lowercase(text: str) -> str:
    """Return text in lowercase, one letter at a time as SQL engines convert it."""
    return text.lower() if text.isascii() else text.replace("İ", "i").lower()


def split_words(text: str) -> list[str]:
    """Return the lowercase words of two or more characters."""
    return _WORD.findall(to_lowercase(text))


def get_texts(column: Column) -> tuple[Indices, list[str]]:
    """Return each row's index among the distinct texts. A missing value is empty."""
    codes, distinct = column.factorize()
    return codes % (len(distinct) + 1), [*map(str, distinct), ""]


def build_word_matrix(
    column: Column,
    vocabulary: pd.Index | None = None,
    split: Callable[[str], list[str]] = split_words,
) -> tuple[sparse.csr_array, Array]:
    """Return a 0/1 matrix of shape (n_rows, n_words), and the words of its columns.

    Without a ``vocabulary``, those are all the words of the column, sorted. This takes
    half the time of ``CountVectorizer``, which looks each word up in Python.
    """
    codes, texts = get_texts(column)
    words_by_text = list(map(split, texts))
    words = np.fromiter(chain.from_iterable(words_by_text), object)
    if vocabulary is None:
        word_indices, vocabulary = pd.factorize(words, sort=True)
    else:
        word_indices = vocabulary.get_indexer(pd.Index(words, dtype=object))
    text_indices = np.arange(len(texts)).repeat(list(map(len, words_by_text)))
    is_known = word_indices >= 0
    matrix = sparse.csr_array(
        (is_known[is_known], (text_indices[is_known], word_indices[is_known])),
        shape=(len(texts), len(vocabulary)),
    )
    return matrix[codes].astype(np.float32), np.asarray(vocabulary)


class WordIndex:
    """Finds the rows of a column that contain a word, without splitting all texts."""

    def __init__(self, column: Column) -> None:
        self._codes, texts = get_texts(column)
        texts = list(map(to_lowercase, texts))
        self._joined_text = "\n".join(texts)
        self._end_offsets = np.cumsum([len(text) + 1 for text in texts])

    def find_rows(self, word: str) -> Mask:
        """Return which rows contain a lowercase word."""
        letter = f"[{WORD_CHARACTERS}]"
        # With the word first, the scan is a fast search for a literal.
        pattern = re.compile(f"{word}(?!{letter})(?<!{letter}{word})")
        offsets = [match.start() for match in pattern.finditer(self._joined_text)]
        has_word = np.zeros(len(self._end_offsets), dtype=bool)
        has_word[self._end_offsets.searchsorted(offsets, "right")] = True
        return has_word[self._codes]
