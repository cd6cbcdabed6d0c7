"""One pass over the batches, as skorch's batch events."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback
from torch import Tensor

from skhv.hypervolume._batching import Batch
from skhv.hypervolume._devices import is_cuda
from skhv.hypervolume._outputs import class_logits
from skhv.hypervolume._training_state import EpochRecord

_BATCH_EVENTS = "on_batch_begin", "on_batch_end", "on_grad_computed"


class BatchLoop:
    """One pass over the batches, while it runs.

    skorch's ``get_loss`` has no argument for the batch's ``weight``, so it waits here.
    ``listeners`` has each batch event's hooks, less those that inherit doing nothing.
    """

    def __init__(self, net: Any) -> None:
        self.net = net
        self.weight: Tensor | None = None
        self.listeners = {event: _listeners(net, event) for event in _BATCH_EVENTS}

    def run(
        self,
        batches: Iterable[Batch],
        training: bool,
        prefix: str,
        take_step: Callable[[Batch], EpochRecord],
    ) -> None:
        """Take a step on each batch, and record it in the history.

        Reading a loss from a GPU synchronizes it with the host. So training losses are
        read together after the last batch, unless a hook could read them earlier.
        """
        records, notify = self.net.history[-1]["batches"], self.net.notify
        before = len(records)
        loss_key = f"{prefix}_loss"
        size_key = f"{prefix}_batch_size"
        can_defer = (
            training and is_cuda(self.net.device) and not has_batch_hooks(self.net)
        )
        deferred_losses = []
        for batch in batches:
            notify("on_batch_begin", batch=batch, training=training)
            record = records[-1]
            record[size_key] = batch[1].shape[0]
            self.weight = getattr(batch, "weight", None)
            step = take_step(batch)
            if can_defer:
                deferred_losses.append(step["loss"].detach())
            else:
                _record_loss(record, loss_key, step["loss"].item())
            if not training:
                record |= _compute_accuracy(step["y_pred"], batch[1], self.weight)
            self.weight = None
            notify("on_batch_end", batch=batch, training=training, **step)
        if deferred_losses:
            losses = torch.stack(deferred_losses).flatten().tolist()
            for record, loss in zip(records[before:], losses, strict=True):
                _record_loss(record, loss_key, loss)
        self.net.history.record(f"{prefix}_batch_count", len(records) - before)


def has_batch_hooks(net: Any) -> bool:
    """Return whether a callback or a subclass handles a batch-level event."""
    return any(
        getattr(hook, "__func__", None) is not NeuralNet.on_batch_begin
        for event in _BATCH_EVENTS
        for hook in _listeners(net, event)
    )


def _record_loss(record: EpochRecord, key: str, loss: float) -> None:
    record[key] = loss
    if not math.isfinite(loss):
        raise FloatingPointError(f"The {key} became {loss}")


def _listeners(net: Any, event: str) -> list[Any]:
    hooks = [getattr(owner, event) for owner in [net, *dict(net.callbacks_).values()]]
    idle = getattr(Callback, event), NeuralNet.on_batch_end, NeuralNet.on_grad_computed
    return [hook for hook in hooks if getattr(hook, "__func__", None) not in idle]


def _compute_accuracy(output: Any, codes: Tensor, weight: Tensor | None) -> EpochRecord:
    is_right = (class_logits(output).argmax(1).cpu() == codes.cpu()).numpy()
    weights = np.ones(len(codes)) if weight is None else weight.numpy().astype(float)
    total = float(weights.sum())
    return {"valid_acc": float(weights @ is_right) / total, "valid_batch_weight": total}
