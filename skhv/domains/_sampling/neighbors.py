"""Rows a small step away from the real ones, with each column's distribution kept."""

from collections.abc import Iterable

import numpy as np

from skhv._typing import Indices
from skhv.domains._sampling.mixing import Mixer

# The standard deviation of a step, as a fraction of a column's ranks.
_STEP = 0.02
# Up to this many values, a step is a random swap: any would leave a rare flag's ranks.
_FEW_VALUES = 8


def sort_blocks(
    mixer: Mixer, blocks: Iterable[int], rng: np.random.Generator
) -> dict[int, Indices]:
    """Return the rows sorted by each block, with random ties and missing ones last."""
    orders: dict[int, Indices] = {}
    for block in blocks:
        column = mixer.columns[mixer.blocks[block][0]]
        rows = rng.permutation(len(mixer.table))
        rows = rows[column.values[rows].argsort()]
        orders[block] = rows[column.missing[rows].argsort(kind="stable")]
    return orders


def draw_neighbors(
    mixer: Mixer,
    orders: dict[int, Indices],
    rows: Indices,
    multiples: Indices,
    rng: np.random.Generator,
) -> Indices:
    """Return the donors of rows that are some multiples of one random step away.

    Along an ordered column a step is a rank swap (Moore 1996). Any other column is
    swapped with a probability in proportion to the step.

    Parameters
    ----------
    mixer : Mixer
    orders : dict
        From :func:`sort_blocks`, for the blocks that are to change.
    rows : ndarray of shape (n_rows,)
    multiples : ndarray of shape (n_steps,)
    rng : Generator

    Returns
    -------
    ndarray of shape (n_blocks, n_steps * n_rows)
    """
    steps = _STEP * multiples[:, None]
    donors = np.tile(rows.astype(np.int32), (len(mixer.blocks), len(multiples), 1))
    ranks = np.empty(len(mixer.table), dtype=np.intp)
    for block, order in orders.items():
        column = mixer.columns[mixer.blocks[block][0]]
        values = column.values[order[: np.count_nonzero(~column.missing)]]
        has_many = np.count_nonzero(values[1:] != values[:-1]) >= _FEW_VALUES
        # A step along a time would scramble its hour, which may be a real signal.
        if has_many and column.is_ordered and not column.is_time:
            ranks[order], last = np.arange(len(order)), len(values) - 1
            shifted = ranks[rows] + steps * rng.normal(0, last, len(rows))
            reflected = last - np.abs(last - np.abs(shifted))
            neighbors = order[reflected.round().astype(np.intp).clip(0)]
            donors[block] = np.where(column.missing[rows], rows, neighbors)
        else:
            # About as often as a rank swap crosses a median.
            is_swapped = rng.random(len(rows)) < 2 * steps
            others = rng.integers(len(order), size=len(rows))
            donors[block] = np.where(is_swapped, others, rows)
    return donors.reshape(len(donors), -1)
