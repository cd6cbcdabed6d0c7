"""The loop over epochs, as skorch's epoch events."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from skorch.callbacks import EarlyStopping
from tqdm.auto import tqdm

from skhv.hypervolume._batching import Batch, Rows
from skhv.hypervolume._calibration import Calibration, ScoredRows
from skhv.hypervolume._outputs import class_logits
from skhv.hypervolume._schedule import Schedule
from skhv.hypervolume._schedulers import PlateauXiScheduler
from skhv.hypervolume._training_state import EpochRecord, TrainingState

_CALIBRATION_ROWS = 2048


class _BestEpoch(NamedTuple):
    cost: float
    record: EpochRecord
    weights: dict[str, Any]


class EpochLoop:
    """Trains a net through its skorch hooks, and calibrates it after each epoch."""

    def __init__(
        self, net: Any, state: TrainingState, train: Rows, valid: Rows | None
    ) -> None:
        self.net = net
        self.state = state
        self.train = train
        self.valid = valid
        self.train_batches: Iterable[Batch] = net.get_iterator(train, training=True)
        self.valid_batches: Iterable[Batch] = []
        if valid is not None:
            self.valid_batches = net.get_iterator(valid, training=False)

    def run(self, max_epochs: int, *, keep_best: bool) -> EpochRecord:
        """Run up to ``max_epochs`` epochs, and return the record of the one kept."""
        state = self.state
        best: _BestEpoch | None = None
        with _create_progress_bar(max_epochs, self.net.verbose == 1) as show_record:
            for index in range(max_epochs):
                record = self._run_epoch(is_first=index == 0)
                should_stop = self._notify_epoch_end()
                show_record(record)
                if self.valid is not None:
                    schedule = find_schedule(self.net)
                    if best is None or schedule.last < best.cost:
                        best = _BestEpoch(schedule.last, record, state.copy_weights())
                    elif schedule.rewinds:
                        state.module.load_state_dict(best.weights)
                    should_stop |= schedule.is_finished and self.net.early_stopping
                if should_stop:
                    break
        if best is not None and keep_best:
            state.module.load_state_dict(best.weights)
            record = best.record
        if not all(weights.isfinite().all() for weights in state.module.parameters()):
            raise FloatingPointError("The weights became NaN or infinite")
        state.optimizer.zero_grad()
        return record

    def _run_epoch(self, is_first: bool) -> EpochRecord:
        net, calibration = self.net, self.state.calibration
        net.notify("on_epoch_begin", dataset_train=self.train, dataset_valid=self.valid)
        record = net.history[-1]
        # After the event, in which a callback may change the settings.
        record |= self.state.get_settings()
        net.run_single_epoch(
            self.train_batches, training=True, prefix="train", step_fn=net.train_step
        )
        if self.valid is not None:
            record |= self._fit_calibration(self.valid)
            net.run_single_epoch(
                self.valid_batches,
                training=False,
                prefix="valid",
                step_fn=net.validation_step,
            )
        elif calibration is not None and calibration.is_fitted:
            step_count = record["train_batch_count"]
            if step_count:
                calibration.update(self._score_rows(self.train), step_count, is_first)
        self.state.module.eval()
        return record

    def _notify_epoch_end(self) -> bool:
        """Call every ``on_epoch_end`` hook, and return whether one stops training."""
        net, should_stop = self.net, False
        datasets = {"dataset_train": self.train, "dataset_valid": self.valid}
        net.on_epoch_end(net, **datasets)
        for _, callback in net.callbacks_:
            try:
                callback.on_epoch_end(net, **datasets)
            except KeyboardInterrupt:
                # skorch's EarlyStopping stops training by raising this exception.
                if not isinstance(callback, EarlyStopping):
                    raise
                should_stop = True
        return should_stop

    def _fit_calibration(self, valid: Rows) -> EpochRecord:
        """Fit the calibration, or only estimate the label noise for the schedule."""
        state = self.state
        needs_noise = find_schedule(self.net).may_try_bounded
        record = {}
        if needs_noise and valid.source is not self.train.source:
            # The user's own validation rows may have cleaner labels than the others.
            scored = self._score_rows(self.train).drop_stages()
            record["train_label_noise"] = float(Calibration().fit(scored).label_noise)
        if not state.is_ensemble:
            is_bounded = state.criterion.loss == "bounded"
            state.calibration = Calibration() if is_bounded else None
        if state.calibration is not None:
            scored = self._score_rows(valid)
            record |= state.calibration.fit(scored).get_record()
            if len(state.calibration.stage_weights):
                record["network_loss"] = state.calibration.compute_network_loss(scored)
        elif needs_noise:
            scored = self._score_rows(valid)
            calibration = Calibration().fit(scored)
            record["label_noise"] = float(calibration.label_noise)
            record["calibration_gain"] = calibration.compute_gain(scored)
        return record

    @torch.no_grad()
    def _score_rows(self, rows: Rows) -> ScoredRows:
        """Return the uncalibrated scores of a sample of the rows."""
        net = self.net
        net._set_training(False)
        parts = []
        for batch in net.get_iterator(rows.spread(_CALIBRATION_ROWS), training=False):
            if self.state.is_ensemble:
                scores = net.infer(batch[0], calibrated=False)
            else:
                scores = class_logits(net.evaluation_step(batch))[:, None]
            parts.append((scores, batch[1], batch.weight))
        scores, labels, weights = zip(*parts, strict=True)
        weight = None if weights[0] is None else torch.cat(weights)
        return ScoredRows.from_tensors(torch.cat(scores), torch.cat(labels), weight)


def find_schedule(net: Any) -> Schedule:
    """Return the schedule of the net's plateau scheduler."""
    for _, callback in net.callbacks_:
        if isinstance(callback, PlateauXiScheduler):
            return callback.schedule_
    raise ValueError(
        "The callback xi_scheduler cannot be removed, since it also ends the training. "
        "Set xi_schedule='constant', or pass a ξ scheduler of your own in callbacks."
    )


@contextmanager
def _create_progress_bar(
    max_epochs: int, is_visible: bool
) -> Iterator[Callable[[EpochRecord], None]]:
    if not is_visible or max_epochs == 1:  # even a disabled bar starts a monitor thread
        yield lambda record: None
        return
    with tqdm(total=max_epochs, unit="epoch") as bar:

        def show_record(record: EpochRecord) -> None:
            keys = ("xi", "train_loss", "valid_loss")
            bar.set_postfix({key: record[key] for key in keys if key in record}, False)
            bar.update()

        yield show_record
