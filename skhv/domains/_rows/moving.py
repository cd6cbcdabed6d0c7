"""Examples that are moved into a box around a row.

In a moved row, each value that breaks a condition is replaced by one that meets it,
from another example or from the row itself.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from skhv._typing import Floats, Indices, Mask, Name
from skhv.domains._sampling.pool import Pool

# For each feature with a condition, which of its ranks are inside.
RankBox = Mapping[Name, Mask]
# A block's conditions, in a form that can be looked up.
_Key = tuple[tuple[Name, bytes], ...]


class Mover:
    """``own`` is the donor of the row that every box holds."""

    def __init__(self, pool: Pool, own: int, rng: np.random.Generator) -> None:
        self._pool, self.own, self._rng = pool, own, rng
        self._inside: dict[_Key, tuple[Mask, Floats]] = {}

    def draw(self, size: int) -> Indices:
        """Return examples at random, by their weights."""
        upto = self._pool.cumulative_weights
        return upto.searchsorted(self._rng.random(size) * upto[-1], "right")

    def move(self, boxes: Sequence[RankBox], rows: Indices) -> tuple[Indices, Indices]:
        """Move the same examples into each box, with common random numbers.

        Boxes that differ in a condition then share the rows that meet it. Return the
        donors of the distinct rows, and by box the positions of its own among those.
        """
        mixer = self._pool.mixer
        used = sorted({mixer.block_of[name] for box in boxes for name in box})
        moved = np.tile(rows.astype(np.int32), (len(used), len(boxes), 1))
        for by_box, block in zip(moved, used, strict=True):
            draws, found = self._rng.random(len(rows)), dict[_Key, Indices]()
            for i, box in enumerate(boxes):
                if sides := {n: box[n] for n in box if mixer.block_of[n] == block}:
                    key = tuple((name, side.tobytes()) for name, side in sides.items())
                    if key not in found:
                        if key not in self._inside:
                            self._inside[key] = self._examples_inside(sides)
                        found[key] = self._replaced(rows, *self._inside[key], draws)
                    by_box[i] = found[key]
        first = (moved[:, :, None] == moved[:, None]).all(axis=0).argmax(axis=0)
        is_first = first == np.arange(len(boxes))[:, None]
        donors = np.tile(rows[is_first.nonzero()[1]], (len(mixer.blocks), 1))
        donors[used] = moved[:, is_first]
        positions = is_first.cumsum().reshape(first.shape) - 1
        return donors, np.take_along_axis(positions, first, axis=0)

    def _examples_inside(self, sides: RankBox) -> tuple[Mask, Floats]:
        """Return which examples meet conditions, and their cumulative weights."""
        weights, source = self._pool.weights, self._pool.source
        masks = [side[source(name).axis.ranked.ranks] for name, side in sides.items()]
        inside = np.logical_and.reduce(masks)
        return inside, (weights * inside).cumsum()

    def _replaced(
        self, rows: Indices, inside: Mask, upto: Floats, draws: Floats
    ) -> Indices:
        # The row itself is one more example, of average weight.
        total = upto[-1] + self._pool.cumulative_weights[-1] / len(upto)
        others = upto.searchsorted(draws * total, "right")
        others[others == len(upto)] = self.own
        return np.where(inside[rows], rows, others)
