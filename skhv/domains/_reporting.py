"""Attaching figures to rules."""

import numpy as np

from skhv._data.column import to_python
from skhv._typing import Mask, Name
from skhv.domains._rules.conditions import Conditions, without
from skhv.domains._rules.domain import Contribution, Domain
from skhv.domains._sampling.evaluation_set import EvaluationSet
from skhv.domains._sampling.space import FeatureSpace
from skhv.domains._selection.search_space import SearchSpace
from skhv.domains._selection.select import Candidate
from skhv.domains._statistics.half_sampling import compute_stability


class Reporter:
    """Measures boxes for one target.

    ``rows`` are all that were scored, and ``space`` has those that meet ``fixed``.
    The precision is the share of the latter that ``agrees``.
    """

    def __init__(
        self,
        rows: EvaluationSet,
        space: SearchSpace,
        features: FeatureSpace,
        fixed: Conditions,
        target: int,
        agrees: Mask | None,
    ) -> None:
        self._rows, self._space, self._features = rows, space, features
        self._fixed, self._target = fixed, target
        self._values = rows.values[:, target]
        self._mean = space.create_target(space.rows.values[:, target])
        self._precision = None if agrees is None else space.create_target(agrees)

    def domain(self, box: Candidate, *, brief: bool = False) -> Domain:
        """Return a box as a domain, with contributions unless it is ``brief``."""
        rule, settings = {**self._fixed, **box.rule}, self._space.settings
        goal, rows = settings.goal, self._rows
        mean = self._mean.estimate(box.inside, box.resampled)
        assert mean is not None
        precision = self._precision and self._precision.estimate(
            box.inside, box.resampled
        )
        inside = rows.select(rule)
        excess = (mean.apparent - mean.mean) * float(rows.mean_weights @ inside)
        return Domain(
            rule,
            goal=to_python(goal.value),
            mean=mean.mean,
            mean_interval=(mean.low, mean.high),
            distance=float(goal.figure(box.whole.mean)) if goal.is_target else None,
            precision=precision.mean if precision else None,
            precision_on=rows.source if precision or rows.source != "real" else None,
            coverage=rows.compute_coverage(rule),
            stability=compute_stability(box.inside, box.resampled, self._mean.coverage),
            meets_threshold=box.meets(settings.min_mean),
            overall_mean=rows.compute_mean(self._target),
            contributions={} if brief else self._contributions(rule, excess),
            **self._features.get_domain_fields(rule),
        )

    def _contributions(
        self, rule: Conditions, excess: float
    ) -> dict[Name, Contribution]:
        """Measure the box without each condition, less the sum that it overstates."""
        rows, contributions = self._rows, {}
        for name in rule:
            # Under a volume's measure, no rows were drawn outside the constraints.
            if rows.source == "volume" and name in self._fixed:
                continue
            others = without(rule, name)
            weights = rows.mean_weights * rows.select(others)
            mean = (weights @ self._values - excess) / weights.sum()
            mean = np.clip(mean, self._values.min(), self._values.max())
            contributions[name] = Contribution(
                float(mean), rows.compute_coverage(others)
            )
        return contributions
