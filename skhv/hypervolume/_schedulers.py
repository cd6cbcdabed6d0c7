"""skorch callbacks that change ξ during training."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

from skorch import NeuralNet
from skorch.callbacks import Callback

from skhv._serialization.legacy_modules import LegacyObject
from skhv._serialization.state import State, StateKeys
from skhv._serialization.versioning import Versioned
from skhv._validation import COUNT, Between, check_params, is_count, require
from skhv.hypervolume._loss import HypervolumeLoss, check_xi
from skhv.hypervolume._schedule import Schedule, next_xi

Plateau = LegacyObject  # 0.1.0's pickles look for it here

_SCHEDULE = StateKeys(
    Schedule,
    *("xis", "patience", "tol", "factor", "min_lr", "hold", "trials", "has_tried"),
    *("reference", "waited", "uncut", "last", "lowest", "is_noisy", "gain", "handicap"),
    *("undo", "rewinds", "is_finished", "uncertain_cost", "short_patience"),
    *("has_progressed", "network_reference"),
)
_ALLOWED = {
    "patience": [COUNT],
    "factor": [Between(0, 1)],
    "min_lr": [Between(0)],
    "tol": [Between(0)],
}


class XiScheduler(Versioned, Callback):
    """Base of the schedulers: records each epoch's ξ in the history."""

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Record the ξ that this epoch trains with."""
        net.history.record("xi", _criterion(net).xi)


class PlateauXiScheduler(XiScheduler):
    """Raise ξ on each plateau; once it is at its last value, cut the learning rate.

    This is the paper's scheduler. It starts from the ξ of the net's criterion, and
    works on any skorch net whose criterion is a :class:`HypervolumeLoss`.

    Parameters
    ----------
    schedule : str or sequence of float, default="steps_then_mean"
        From a starting value ξ₀: ``"constant"`` {ξ₀}, ``"then_mean"`` {ξ₀, ∞},
        ``"steps"`` {ξ₀, …, −1, 0} or ``"steps_then_mean"`` {ξ₀, …, 0, ∞}. Of a
        sequence, the values above ξ₀ are used.
    monitor : str, default="valid_loss"
        The key in the history to watch. An epoch without validation rows never
        counts towards a plateau of a key that starts with ``valid_``.
    patience : int, default=20
        The number of epochs without progress that make a plateau.
    factor : float, default=0.1
        What a cut multiplies the learning rate by. 1 never cuts.
    min_lr : float, default=0.001
        The learning rate is not cut below this.
    tol : float, default=0.0
        The improvement that an epoch must exceed to count as progress.
    lower_is_better : bool, default=None
        ``None`` follows the scoring callback that records ``monitor``, and is true if
        there is none.

    Examples
    --------
    >>> import torch
    >>> from skorch import NeuralNetClassifier
    >>> net = NeuralNetClassifier(
    ...     torch.nn.Linear(4, 3),
    ...     criterion=HypervolumeLoss(xi=-2),
    ...     predict_nonlinearity=torch.nn.Softmax(dim=-1).forward,
    ...     callbacks=[PlateauXiScheduler("steps", patience=1)],
    ...     lr=0.0,
    ...     max_epochs=5,
    ...     verbose=0,
    ... )
    >>> net.fit(torch.rand(30, 4), torch.arange(30) % 3).history[:, "xi"]
    [-2.0, -2.0, -1.0, 0.0, 0.0]
    """

    def __init__(
        self,
        schedule: str | Sequence[float] = "steps_then_mean",
        *,
        monitor: str = "valid_loss",
        patience: int = 20,
        factor: float = 0.1,
        min_lr: float = 1e-3,
        tol: float = 0.0,
        lower_is_better: bool | None = None,
    ) -> None:
        self.schedule = schedule
        self.monitor = monitor
        self.patience = patience
        self.factor = factor
        self.min_lr = min_lr
        self.tol = tol
        self.lower_is_better = lower_is_better

    def initialize(self) -> Self:
        """Check the parameters, and start counting afresh."""
        next_xi(self.schedule, math.inf)
        check_params(vars(self), _ALLOWED)
        self.schedule_ = Schedule(
            self.schedule, self.patience, self.tol, self.factor, self.min_lr
        )
        return self

    def on_epoch_end(
        self, net: NeuralNet, dataset_valid: Any = None, **kwargs: Any
    ) -> None:
        """Take the next step of the schedule if this epoch completes a plateau."""
        if dataset_valid is None and self.monitor.startswith("valid_"):
            return
        record = net.history[-1]
        if self.monitor != "valid_loss":  # the other keys are in its units
            record = {key: record[key] for key in record if key.endswith("label_noise")}
        if self.schedule_.observe(len(net.history), self._cost(net), record):
            self.schedule_.step(_criterion(net), net.optimizer_)

    def _cost(self, net: NeuralNet) -> float:
        """Return the last epoch's figure, signed so that lower is better."""
        epoch = net.history[-1]
        if self.monitor not in epoch:
            raise ValueError(
                f"monitor={self.monitor!r} is not in the history, which has "
                f"{sorted(epoch)}. Put the callback that records it before the "
                "scheduler."
            )
        lower_is_better = self.lower_is_better
        if lower_is_better is None:
            lower_is_better = all(
                c.lower_is_better is not False
                for _, c in net.callbacks_
                if getattr(c, "name_", vars(c).get("name")) == self.monitor
            )
        return float(epoch[self.monitor]) * (1 if lower_is_better else -1)

    def _to_state(self) -> State:
        state = super()._to_state()
        if "schedule_" in state:
            state["schedule_"] = _SCHEDULE.dump(self.schedule_)
        return state

    def _from_state(self, state: State) -> None:
        super()._from_state(state)
        if "schedule_" in state:
            self.schedule_ = _SCHEDULE.load(state["schedule_"])


class EpochXiScheduler(XiScheduler):
    """Set ξ by a timetable.

    Works on any skorch net whose criterion is a :class:`HypervolumeLoss`.

    Parameters
    ----------
    schedule : mapping of int to float, or sequence of float
        The epochs at which ξ changes, counted from 1 as in the history, and its value
        from each on. Before the first, the criterion keeps its own ξ. A sequence gives
        ξ for epochs 1, 2 and so on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skhv import HypervolumeNetClassifier
    >>> timetable = EpochXiScheduler({1: -2, 3: float("inf")})
    >>> net = HypervolumeNetClassifier(callbacks=[timetable], max_epochs=4)
    >>> net.fit(*load_iris(return_X_y=True)).history[:, "xi"]
    [-2.0, -2.0, inf, inf]
    """

    def __init__(self, schedule: Mapping[int, float] | Sequence[float]) -> None:
        self.schedule = schedule

    def initialize(self) -> Self:
        """Check the timetable."""
        given = self.schedule
        entries = given.items() if isinstance(given, Mapping) else enumerate(given, 1)
        self.timetable_ = {epoch: check_xi(xi) for epoch, xi in entries}
        valid = self.timetable_ and all(map(is_count, self.timetable_))
        require(valid, "schedule", given, "a timetable of ξ by epoch, counted from 1")
        return self

    def on_epoch_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Put the latest entry that is due in force."""
        if due := [epoch for epoch in self.timetable_ if epoch <= len(net.history)]:
            _criterion(net).xi = self.timetable_[max(due)]
        super().on_epoch_begin(net)


def _criterion(net: NeuralNet) -> Any:
    # Asked by attribute, not by type, since torch.compile wraps the criterion.
    if not hasattr(net.criterion_, "xi"):
        raise TypeError(
            f"A ξ scheduler needs a net whose criterion is {HypervolumeLoss.__name__}; "
            f"got {type(net.criterion_).__name__}."
        )
    return net.criterion_
