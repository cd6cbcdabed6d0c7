"""Which columns the model reads for a row. Only those may be in the row's rule.

A column is read if changing it alone changes the row's score. While those columns do
not settle the row's class, so is any that changes the score once they have been
changed: in a tree, the splits higher up the row's path.
"""

from typing import NamedTuple, Self

import numpy as np

from skhv._typing import Floats, Indices, Mask
from skhv.domains._model_adapter.adapter import ModelAdapter
from skhv.domains._rows.question import RowQuestion
from skhv.domains._rows.targets import Target
from skhv.domains._rows.variants import Variants

# A smaller change in a log-score is rounding in the model.
_ROUNDING = 1e-5
_N_CHECKS = 24
_MAX_PROBED_VALUES = 2**21


class Prober(NamedTuple):
    """``donors`` has, by block, examples that differ in it. Only the ``used`` count."""

    model: ModelAdapter
    target: Target
    donors: Indices
    used: Mask
    n_examples: int

    @classmethod
    def of(cls, question: RowQuestion) -> Self:
        """Probe the features that a rule may use."""
        state, pool = question.state, question.state.pool
        used = np.zeros(len(pool.mixer.blocks), dtype=bool)
        used[[pool.mixer.block_of[name] for name in state.candidates]] = True
        return cls(
            question.model, question.target, state.probes, used, len(pool.weights)
        )

    @property
    def batch_size(self) -> int:
        """The number of rows whose variants fit in memory together."""
        return max(_MAX_PROBED_VALUES // (self.donors.size * len(self.used)), 1)

    def reacts(self, variants: Variants, asked: Mask) -> Mask:
        """Tell, by row and block where asked, whether a change moves the score."""
        return self._probe(variants, variants.copies(variants.own), asked)[0]

    def reads(self, variants: Variants, keys: Indices) -> Mask:
        """Tell, by row and block, whether the model reads it."""
        read = self.reacts(variants, np.tile(self.used, (len(keys), 1)))
        rng, rows = np.random.default_rng(0), np.arange(len(keys))
        while len(rows := rows[(read[rows] != self.used).any(axis=1)]):
            own, held = variants.own[rows], read[rows].T
            others = rng.integers(self.n_examples, size=(len(held), 1, _N_CHECKS))
            checks = np.where(held[..., None], own[:, None], others)
            bases = np.where(held[..., None], self.donors[:, None], own[:, None])
            asked = (self.used & ~held.T).repeat(self.donors.shape[1], axis=0)
            found, values = self._probe(variants, _flat(bases), asked, _flat(checks))
            margins = self.target.margins(values, keys[rows].repeat(_N_CHECKS))
            is_open = ~(margins.reshape(len(rows), -1).min(axis=1) >= 0)
            # A class that is rare among the checks must still have a reason.
            is_open |= ~held.any(axis=0)
            found = found.reshape(len(rows), -1, len(held)).max(axis=1)
            # If several columns would each do, none shows on its own.
            found[~found.any(axis=1)] = self.used
            rows = rows[is_open]
            read[rows] |= found[is_open]
        return read

    def _probe(
        self, variants: Variants, bases: Indices, asked: Mask, *also: Indices
    ) -> tuple[Mask, Floats]:
        """Change single blocks of some rows. Score any other rows in the same call."""
        rows, blocks = np.nonzero(asked)
        changed = bases[:, rows, None].repeat(self.donors.shape[1], axis=2)
        changed[blocks, np.arange(len(rows))] = self.donors[blocks]
        donors = np.hstack([bases, _flat(changed), *also])
        values = variants.answer_in_parts(self.model.predict_perturbed_scores, donors)
        edges = len(asked) + np.array([0, changed[0].size])
        before, after, rest = np.split(values, edges)
        after = after.reshape(*changed.shape[1:], values.shape[1])
        change = np.abs(
            self.target.links(after) - self.target.links(before)[rows, None]
        )
        reacts = np.zeros_like(asked)
        # A model that objects to a value has read it.
        reacts[rows, blocks] = ~(change <= _ROUNDING).all(axis=(1, 2))
        return reacts, rest


def _flat(donors: Indices) -> Indices:
    return donors.reshape(len(donors), -1)
