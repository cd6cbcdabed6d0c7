"""What changes between epochs: ξ, the loss, the learning rate, and the end."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch.optim import Optimizer

from skhv._validation import require
from skhv.hypervolume._loss import Loss, check_xi

# For each of the paper's schedules: does it step up to 0, and does it end in the mean?
_SCHEDULES = {
    "constant": (False, False),
    "then_mean": (False, True),
    "steps": (True, False),
    "steps_then_mean": (True, True),
}

# Once some row is badly wrong, the bounded loss is here about cross-entropy for rows
# with p over 1%. From a higher ξ, an untrained network often loses a rare class.
BOUNDED_FROM_SCRATCH = -2.0

# A low ξ harms from about 5% of wrong labels on. On clean tables, calibration puts up
# to 1% of the labels down to chance.
_MAX_CLEAN_NOISE = 0.02

# New values for the criterion's attributes.
Trial = dict[str, Any]


@dataclass
class Schedule:
    """Takes a step on each plateau of a figure.

    It raises ξ along ``xis``, makes a trial, cuts the learning rate down to ``min_lr``,
    and is then finished. Nothing counts towards a plateau up to the epoch ``hold``.

    The ``trials`` are one for clean labels and one for noisy ones. A trial starts from
    the best epoch's weights, and is undone if it reaches a plateau without a better
    epoch. Both times, the schedule ``rewinds``. In one that wins, the last rise of ξ
    comes with the first cut, and follows any plateau without progress. A module that is
    calibrated only in the trial gets no credit for that: its ``handicap`` is what the
    best epoch would gain.

    Outcomes are uncertain if the labels do not look noisy, and yet the cost stays above
    ``uncertain_cost``. They get no trial, since their worst rows cannot be learned.

    ``short_patience`` is for a network with stacked boosted trees. It replaces
    ``patience`` unless the labels look noisy, and uncertain outcomes then get no cut.
    """

    xis: str | Sequence[float]
    patience: int
    tol: float
    factor: float
    min_lr: float
    hold: int = 0
    trials: tuple[Trial, Trial] = ({}, {})
    has_tried: bool = False
    # The figure that progress must beat, and the epochs since it was set.
    reference: float = math.inf
    waited: int = 0
    uncut: list[float] = field(default_factory=list)
    last: float = math.inf
    lowest: float = math.inf
    is_noisy: bool = False
    gain: float = 0.0
    handicap: float = 0.0
    undo: Trial = field(default_factory=dict)
    rewinds: bool = False
    is_finished: bool = False
    uncertain_cost: float = math.inf
    short_patience: int | None = None
    # Whether any epoch has made progress since the last step.
    has_progressed: bool = False
    # Like reference, for the network without its stages.
    network_reference: float = math.inf

    @property
    def may_try_bounded(self) -> bool:
        """Whether there is yet to be a trial if the labels are noisy."""
        return bool(self.trials[1]) and not self.has_tried

    def observe(self, epoch: int, cost: float, record: Mapping[str, Any]) -> bool:
        """Count an epoch, whose ``cost`` should fall, and tell if it ends a plateau.

        ``record`` is the epoch's history, of which every key is optional.
        """
        cost += self.handicap
        self.last, self.rewinds, self.is_finished = cost, False, False
        if cost < self.lowest:
            self.lowest, self.undo = cost, {}
            noise = max(
                record.get("label_noise", 0), record.get("train_label_noise", 0)
            )
            self.is_noisy = noise > _MAX_CLEAN_NOISE
            self.gain = record.get("calibration_gain", 0)
        self.waited = 0 if epoch <= self.hold else self.waited + 1
        if cost < self.reference - self.tol:
            self.reference, self.waited, self.has_progressed = cost, 0, True
        # Stages that lead at first hide the progress of a network that learns slowly.
        # It has about half of the weight.
        network_cost = record.get("network_loss", math.inf)
        if self._is_uncertain and network_cost < self.network_reference - 2 * self.tol:
            self.network_reference, self.waited = network_cost, 0
        if self.short_patience is not None and not self.is_noisy:
            return self.waited >= self.short_patience
        return self.waited >= self.patience

    def step(self, criterion: Any, optimizer: Optimizer) -> None:
        """Take the next step."""
        has_stalled = self.has_tried and not self.has_progressed
        self.waited, self.has_progressed = 0, False
        if self.undo:
            _assign(criterion, self.undo)
            self.undo, self.rewinds, self.handicap = {}, True, 0.0
        trial = {} if self.has_tried else self.trials[self.is_noisy]
        if (xi := next_xi(self.xis, criterion.xi)) is not None:
            criterion.xi = xi
            while has_stalled and (xi := next_xi(self.xis, criterion.xi)) is not None:
                criterion.xi = xi
            # A trial has had its plateaus at this rate, and one more seldom gains.
            if self.has_tried and next_xi(self.xis, criterion.xi) is None:
                self._cut(optimizer)
        elif self._is_uncertain and self.short_patience is not None:
            self.is_finished = True
        elif trial and not self._is_uncertain:
            self.undo, self.rewinds = _assign(criterion, trial), True
            self.has_tried, self.handicap = True, self.gain * self.is_noisy
        elif self._cut(optimizer):
            self.has_tried = True
        else:
            self.is_finished = True

    @property
    def _is_uncertain(self) -> bool:
        return not self.is_noisy and self.lowest > self.uncertain_cost

    def restart(self, optimizer: Optimizer) -> None:
        """Undo the cuts and forget the figures, for other data."""
        for group, lr in zip(optimizer.param_groups, self.uncut, strict=False):
            group["lr"] = lr
        self.reference, self.lowest, self.handicap = math.inf, math.inf, 0.0
        self.waited, self.uncut, self.undo, self.has_tried = 0, [], {}, False
        self.network_reference = math.inf

    def _cut(self, optimizer: Optimizer) -> bool:
        """Cut each learning rate that is above ``min_lr``, and tell if any was."""
        # 0.1 · 0.1 · 0.1 is a rounding error above 0.001, and must count as there.
        floor = self.min_lr * (1 + 1e-9) if self.factor < 1 else math.inf
        groups = [group for group in optimizer.param_groups if group["lr"] > floor]
        if groups and not self.uncut:
            self.uncut = [group["lr"] for group in optimizer.param_groups]
        for group in groups:
            group["lr"] = max(group["lr"] * self.factor, self.min_lr)
        return bool(groups)


def next_xi(schedule: str | Sequence[float], xi: float) -> float | None:
    """Return the value that follows ``xi`` in a schedule, or None after the last."""
    if not isinstance(schedule, str) and hasattr(schedule, "__len__"):
        return min((v for v in map(check_xi, schedule) if v > xi), default=None)
    needed = f"one of {list(_SCHEDULES)}, or a sequence of numbers"
    require(schedule in _SCHEDULES, "The ξ schedule", schedule, needed)
    steps, then_mean = _SCHEDULES[str(schedule)]
    if steps and -math.inf < xi < 0:
        return math.floor(xi) + 1.0
    return math.inf if then_mean and xi < math.inf else None


def plan_trials(
    loss: Loss, xi: float | str, smoothing: float | str
) -> tuple[Trial, Trial]:
    """Return the trials for clean and for noisy labels, of whatever is "auto"."""
    clean: Trial = {"xi": -1.0} if xi == "auto" and loss != "bounded" else {}
    if loss is None and smoothing == "auto":
        clean["label_smoothing"] = 0.0
    if loss is None and xi == "auto":
        # At ξ = ∞, rows whose pattern is not yet learnt would pass for wrong labels.
        return clean, {"loss": "bounded", "xi": 0.0, "label_smoothing": 0.0}
    return clean, {}


def _assign(criterion: Any, values: Trial) -> Trial:
    """Set attributes, and return the values that they had."""
    before = {name: getattr(criterion, name) for name in values}
    for name, value in values.items():
        setattr(criterion, name, value)
    return before
