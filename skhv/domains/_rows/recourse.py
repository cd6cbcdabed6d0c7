"""The fewest changes that give a row another class, as boxes checked on the model.

The search finds points that get the class, among changes of one column and then of
several. It pulls each point towards the row, opens a box away from the row, and cuts
that until new points in it get the class.
"""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from skhv._data.table import Table
from skhv._typing import Floats, Indices, Mask, Name
from skhv.domains._metrics.labels import find_target_indices
from skhv.domains._rows.choices import Choices, list_choices
from skhv.domains._rows.question import Need, RowQuestion
from skhv.domains._rows.variants import Request, Search, Variants
from skhv.domains._rules.domain import Domain
from skhv.domains._rules.kinds import DomainKind
from skhv.domains._statistics.intervals import estimate_mean

_MAX_ANSWERS = 5
_BLIND_POINTS, _GUIDED_POINTS = 640, 1536
_MAX_CUTTING_ROUNDS = 5
_UNCHANGED = -1


class _Seed(NamedTuple):
    """A class, and for each column a place at which the row gets it."""

    key: int
    point: Indices


class _Answer(NamedTuple):
    n_columns: int
    distance: float
    domain: Domain


def find_recourse(
    question: RowQuestion, row: Table, features: Any, target_class: Any
) -> list[Domain]:
    """Return boxes over the fewest of some features, the nearest first."""
    state, labels = question.state, question.model.labels
    if question.model.is_regressor:
        raise TypeError("recourse needs a classifier, since a regressor has no class.")
    limits = state.features.parse_limits(state.examples.table, features)
    wanted = (
        None if target_class is None else find_target_indices(labels, target_class)[0]
    )
    choices = list_choices(state, row, limits)
    variants = Variants(state.pool.mixer, row)
    search = _RecourseSearch(question, variants, list(filter(len, choices)))
    try:
        (seeds,) = variants.run([search.seeds(wanted)])
        answers = variants.run([search.box(seed) for seed in seeds])
    except Exception as error:
        error.add_note(
            "These rows were made by changing the row's features. If the model refuses "
            "some values, give features as a dict of the ranges that it takes."
        )
        raise
    stuck = [state.pool.mixer.blocks[c.block] for c in choices if not len(c)]
    if stuck and not answers:
        warnings.warn(f"No change was found. {_why_stuck(stuck[0])}", stacklevel=3)
    answers.sort(key=lambda answer: answer[:2])
    fewest = [a.domain for a in answers if a.n_columns == answers[0].n_columns]
    return list({frozenset(d.conditions.items()): d for d in fewest}.values())


def _why_stuck(block: list[Name]) -> str:
    if len(block) == 1:
        return (
            f"{block[0]!r} has no other value within its limits and the data's range."
        )
    return (
        f"No row sets two of {block}, so they change only together. Name them all in "
        "features."
    )


class _RecourseSearch:
    """A *point* has a place among each column's choices, or ``_UNCHANGED``."""

    def __init__(
        self,
        question: RowQuestion,
        variants: Variants,
        choices: list[Choices],
    ) -> None:
        self._question, self._variants = question, variants
        self._choices = choices
        self._rng = np.random.default_rng(0)
        self._unchanged = np.full(len(choices), _UNCHANGED)
        self._singles: list[Mask] = []

    def seeds(self, target: int | None) -> Search[list[_Seed]]:
        """Return the nearest points that get the target, or any other class."""
        lines = [self._line(self._unchanged, j) for j in range(len(self._choices))]
        points = np.vstack([*lines, self._unchanged])
        edges = np.cumsum([*map(len, lines)], dtype=int)
        decisions = yield self._decisions(points)
        *self._singles, (own,) = np.split(decisions, edges)
        if target is not None and own[target]:
            return [_Seed(target, self._unchanged)]
        wanted = ~own if target is None else np.arange(len(own)) == target
        seeds = self._nearest(points, decisions & wanted & ~self._slivers(len(own)))
        seeds = seeds or self._nearest(points, decisions & wanted)
        if seeds or len(lines) < 2:
            return seeds

        gains: list[Floats] = [np.zeros(len(line)) for line in lines]
        seeds = yield from self._several(gains, _BLIND_POINTS, len(lines), wanted)
        most = np.count_nonzero(seeds[0].point != _UNCHANGED) if seeds else len(lines)
        if seeds and most == 2:
            return seeds
        values = yield self._request(self._question.model.predict_scores, points)
        links = self._question.target.links(values)
        leads = links[:, wanted].max(axis=1) - links[:, ~wanted].max(axis=1)
        gains = np.split(leads - leads[-1], edges)[:-1]
        guided = yield from self._several(gains, _GUIDED_POINTS, int(most), wanted)
        return guided or seeds

    def box(self, seed: _Seed) -> Search[_Answer]:
        """Return the box that opens from a seed, once that is as near as it can be."""
        key, point, box = seed.key, seed.point.copy(), dict[int, Indices]()
        changed = np.flatnonzero(point != _UNCHANGED).tolist()
        for j in sorted(changed, key=lambda j: -self._choices[j].distances[point[j]]):
            choices = self._choices[j]
            if np.count_nonzero(point != _UNCHANGED) == 1:
                hits = np.append(self._singles[j][:, key], False)
            else:
                undone = np.where(np.arange(len(point)) == j, _UNCHANGED, point)
                line = np.vstack([self._line(point, j), undone])
                hits = (yield self._decisions(line))[:, key]
            hits[point[j]] = True  # a model that draws random numbers may now differ
            if hits[-1]:
                point[j] = _UNCHANGED
            else:
                box[j] = run = choices.run(point[j], hits[:-1])
                point[j] = run[choices.distances[run].argmin()]
        precision = yield from self._cut(box, point, key)
        rule = {
            n: c for j in sorted(box) for n, c in self._choices[j].rule(box[j]).items()
        }
        domain = _domain(self._question, rule, key, precision)
        return _Answer(len(box), float(self._distances(point[None])[0]), domain)

    def _cut(self, box: dict[int, Indices], point: Indices, key: int) -> Search[float]:
        """Narrow a box until it holds, at worst to the point; return the precision."""
        need = Need(self._question.precision)
        if len(box) < 2 and all(self._choices[j].are_all for j in box):
            return 1.0  # each of its points has been tried
        for _ in range(_MAX_CUTTING_ROUNDS):
            # Half of the points follow the data, and half fill the box evenly.
            points = np.tile(point.astype(float), (4 * need.min_rows, 1))
            for j, inside in box.items():
                dense, even = self._rng.random((2, len(points) // 2))
                points[::2, j] = inside[(dense * len(inside)).astype(int)]
                points[1::2, j] = self._choices[j].evenly(inside, even)
            hits = (yield self._decisions(points))[:, key]
            if all(
                need.is_met(estimate_mean(half)) for half in (hits[::2], hits[1::2])
            ):
                return float(hits.mean())
            # It cuts at least once, and aims well above the need.
            allowed = min((1 - need.precision) / 4, (~hits).mean() / 2)
            while (~hits).sum() > allowed * len(hits):
                kept = self._best_cut(box, point, points, hits)
                points, hits = points[kept], hits[kept]
        box |= {j: point[[j]] for j in box}
        return 1.0

    def _best_cut(
        self, box: dict[int, Indices], point: Indices, points: Floats, hits: Mask
    ) -> Mask:
        """Cut the side that sheds most misses for its hits; tell which points stay."""
        first = next(iter(box))
        best = -1.0, first, point[[first]], np.zeros(len(hits), dtype=bool)
        for j, inside in box.items():
            reach = np.abs(inside - point[j])
            if self._choices[j].sides is None:
                options = (inside != inside[:, None])[reach > 0]
                stays = points[:, j] != inside[reach > 0, None]
            else:
                radii = np.arange(reach.max())[:, None]
                options = reach <= radii
                stays = np.abs(points[:, j] - point[j]) <= radii
            worth = (~stays @ (~hits).astype(float)) / (~stays @ hits.astype(float) + 4)
            if len(worth) and worth.max() > max(best[0], 0):
                i = int(worth.argmax())
                best = worth[i], j, inside[options[i]], stays[i]
        _, j, box[j], kept = best
        return kept

    def _slivers(self, n_classes: int) -> Mask:
        """Mark single changes that work for one value of a number and no neighbour."""
        marks = []
        for choices, hits in zip(self._choices, self._singles, strict=True):
            padded = np.pad(hits, [(1, 1), (0, 0)])
            marks.append(~(padded[:-2] | padded[2:] | choices.are_all))
        return np.vstack([*marks, np.zeros(n_classes, dtype=bool)])

    def _nearest(self, points: Indices, decisions: Mask) -> list[_Seed]:
        """Return the nearest hit for each class, set of columns and direction."""
        rows, keys = np.nonzero(decisions)
        if not len(rows):
            return []
        hits = points[rows]
        sizes = (hits != _UNCHANGED).sum(axis=1)
        sides = [np.ones(len(c)) if c.sides is None else c.sides for c in self._choices]
        ways = np.column_stack(
            [np.append(side, 0)[hits[:, j]] for j, side in enumerate(sides)]
        )
        seeds: dict[Any, _Seed] = {}
        for i in np.lexsort([self._distances(hits), sizes]):
            if sizes[i] > sizes.min() or len(seeds) == _MAX_ANSWERS:
                break
            seeds.setdefault((keys[i], ways[i].tobytes()), _Seed(int(keys[i]), hits[i]))
        return list(seeds.values())

    def _several(
        self, gains: list[Floats], size: int, most: int, wanted: Mask
    ) -> Search[list[_Seed]]:
        """Try changes of several columns, from blind ones to the most promising."""
        # A third are pairs, which is what most rows need.
        sizes = np.where(
            np.arange(size) % 3 == 0, 2, self._rng.integers(2, most + 1, size)
        )
        spread = np.concatenate(gains).std() or 1.0
        greed = np.geomspace(0.1, 30, size)[:, None] / spread
        noise = self._rng.gumbel(size=(size, len(gains)))
        order = (-(greed * [gain.max() for gain in gains] + noise)).argsort().argsort()
        points = np.column_stack([self._draw(greed * gain) for gain in gains])
        points = np.where(order < sizes[:, None], points, _UNCHANGED)
        return self._nearest(points, (yield self._decisions(points)) & wanted)

    def _draw(self, logits: Floats) -> Indices:
        """Draw one place for each row of logits."""
        upto = softmax(logits, axis=1).cumsum(axis=1)[:, :-1]
        return (upto < self._rng.random((len(logits), 1))).sum(axis=1)

    def _line(self, point: Indices, j: int) -> Indices:
        line = np.tile(point, (len(self._choices[j]), 1))
        line[:, j] = np.arange(len(line))
        return line

    def _distances(self, points: Indices) -> Floats:
        steps = [
            np.append(c.distances, 0)[points[:, j]] for j, c in enumerate(self._choices)
        ]
        return sum(steps, np.zeros(len(points)))

    def _decisions(self, points: Any) -> Request:
        return self._request(self._question.model.decide, points)

    def _request(self, method: Any, points: Any) -> Request:
        donors = self._variants.copies(self._variants.own.repeat(len(points)))
        changes: dict[int, Any] = {}
        for choices, places in zip(self._choices, points.T, strict=True):
            if (where := places != _UNCHANGED).any():
                choices.write(places[where], where, donors, changes)
        return Request(method, donors, changes)


def _domain(
    question: RowQuestion, rule: Mapping[Any, Any], key: int, precision: float
) -> Domain:
    return Domain(
        rule,
        target_class=question.model.labels[key],
        precision=precision,
        precision_on="changed",
        kind=DomainKind.RECOURSE,
        **question.state.features.get_domain_fields(rule),
    )
