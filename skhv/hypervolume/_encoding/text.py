"""Free text as TF-IDF weights of its terms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from skhv._data.column import Column
from skhv._data.words import build_word_matrix, split_words
from skhv._typing import Array

# The network's optimizer updates every word's vector in each step, which this bounds.
_MAX_EMBEDDED_WORDS = 4096
# The coefficients of a linear model, over all classes.
_MAX_COEFFICIENTS = 2**19
# A term in fewer rows could not occur in both a training and a validation fold.
_MIN_TERM_ROWS = 3
_NGRAM_LENGTH = 4
# In Chinese, Japanese and Korean, a character is a syllable or a whole word.
_FIRST_CJK_CHARACTER = "ぁ"
_CJK_NGRAM_LENGTH = 2
_NGRAM_PREFIX = "#"
# A word has about four character n-grams, which at this weight have the word's norm.
_NGRAM_WEIGHT = 0.5


@dataclass
class TextEncoder:
    """The most frequent ``terms`` of a column, and their inverse document frequency.

    Terms are words, and with ``has_ngrams`` also pairs of words and parts of words.
    Each row is scaled to the Euclidean norm ``row_norm``, at which the typical entry
    is 1, as in the network's other sparse columns.
    """

    terms: list[str]
    idf: Array
    row_norm: float
    has_ngrams: bool

    @classmethod
    def fit(cls, column: Column, n_classes: int, has_ngrams: bool) -> Self:
        """Count the rows that contain each term."""
        matrix, terms = build_word_matrix(column, split=_get_tokenizer(has_ngrams))
        row_counts = matrix.sum(axis=0)
        limit = _MAX_COEFFICIENTS // n_classes if has_ngrams else _MAX_EMBEDDED_WORDS
        kept = np.argsort(-row_counts, kind="stable")[:limit]
        kept = kept[row_counts[kept] >= _MIN_TERM_ROWS]
        row_count = len(column.missing)
        idf = 1 + np.log(row_count / row_counts[kept])
        idf[[term.startswith(_NGRAM_PREFIX) for term in terms[kept]]] *= _NGRAM_WEIGHT
        return cls(
            terms[kept].tolist(),
            idf,
            float(np.sqrt(max(row_counts[kept].sum() / row_count, 1))),
            has_ngrams,
        )

    def transform(self, column: Column) -> sparse.csr_array:
        """Return a matrix of shape (n_rows, n_terms), for at least one term."""
        tokenizer = _get_tokenizer(self.has_ngrams)
        matrix, _ = build_word_matrix(column, self._vocabulary, tokenizer)
        matrix.data *= self.idf[matrix.indices]
        row_indices = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
        norms = np.sqrt(np.bincount(row_indices, matrix.data**2))
        matrix.data *= self.row_norm / norms[row_indices]
        return matrix

    @cached_property
    def _vocabulary(self) -> pd.Index:
        return pd.Index(self.terms, dtype=object)


def _get_tokenizer(has_ngrams: bool) -> Callable[[str], list[str]]:
    return _split_ngrams if has_ngrams else split_words


def _split_ngrams(text: str) -> list[str]:
    """Return the words, the word bigrams, and the words' character n-grams."""
    words = split_words(text)
    terms = [*words, *map(" ".join, pairwise(words))]
    for word in set(words):
        terms += _split_characters(word)
    return terms


def _split_characters(word: str) -> list[str]:
    padded = f"<{word}>"
    length = _NGRAM_LENGTH if word < _FIRST_CJK_CHARACTER else _CJK_NGRAM_LENGTH
    starts = range(len(padded) - length + 1)
    return [_NGRAM_PREFIX + padded[start : start + length] for start in starts]
