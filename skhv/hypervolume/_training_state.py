"""The state that training changes, and the optimizer's step."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from skhv.hypervolume._calibration import Calibration

EpochRecord = dict[str, Any]


class TrainingState:
    """Owns the module, criterion, optimizer, calibration and random generator.

    A module that contains a :class:`Calibration` is an ensemble of ``n_members``. Each
    of its parameters has the members as its first axis, and it applies the calibration
    itself. Any other module has one only after the bounded loss, which leaves it
    overconfident.
    """

    criterion: Any
    optimizer: Any

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.calibration: Calibration | None = None

    @property
    def module(self) -> Any:
        """The module in training."""
        return self._module

    @module.setter
    def module(self, module: Any) -> None:
        self._module = module
        calibration = getattr(module, "calibration", None)
        self.is_ensemble = isinstance(calibration, Calibration)
        self.calibration = calibration if self.is_ensemble else None
        self.n_members = module.n_members if self.is_ensemble else 1
        floats = (p.dtype for p in module.parameters() if p.is_floating_point())
        self.dtype = next(floats, torch.float32)

    def apply_calibration(self, logits: Tensor) -> Tensor:
        """Return calibrated logits of shape (n_rows, n_classes), given the module's."""
        if self.is_ensemble or self.calibration is None:
            return logits
        return self.calibration(logits)

    def copy_weights(self) -> dict[str, Any]:
        """Return a state dict of the module that later training does not change."""
        state = self.module.state_dict()
        for name, value in state.items():
            state[name] = value.clone() if isinstance(value, Tensor) else value
        return state

    def step(self, compute: Callable[[], Tensor]) -> None:
        """Take one step of the optimizer. ``compute`` fills in the gradients."""

        def closure() -> Tensor:
            for group in self.optimizer.param_groups:
                for weights in group["params"]:
                    weights.grad = None
            return compute()

        self.optimizer.step(closure)

    def backward(self, loss: Tensor) -> None:
        """From the members' mean loss, give each the gradient it would have alone."""
        (loss if self.n_members == 1 else loss * self.n_members).backward()

    def clip_gradients(self, max_norm: float) -> None:
        """Scale each member's gradient down to a norm of ``max_norm``."""
        groups = self.optimizer.param_groups
        parameters = [weights for group in groups for weights in group["params"]]
        grads = [weights.grad for weights in parameters if weights.grad is not None]
        if self.n_members == 1:
            # clip_grad_norm_ cannot take the norm of a sparse gradient.
            values = [g.coalesce().values() if g.is_sparse else g for g in grads]
            clip_grads_with_norm_(parameters, max_norm, get_total_norm(values))
            return
        grads = [grad.view(self.n_members, -1) for grad in grads]
        norms = torch.linalg.vector_norm(torch.cat(grads, dim=1), dim=1, keepdim=True)
        # Only on the CPU can the host read the test without synchronizing.
        if not norms.is_cpu or norms.max() > max_norm:
            factors = (max_norm / norms).clamp_(max=1)
            for grad in grads:
                grad.mul_(factors)

    @contextmanager
    def fork_torch_rng(self, device: Any) -> Iterator[None]:
        """Seed torch for a user's module, and put its global state back afterwards."""
        device = torch.device(device or "cpu")
        seed = int(self.rng.integers(2**63))
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.default_generator.manual_seed(seed)
            if device.type == "cuda":
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(seed)
            yield

    @contextmanager
    def rollback_on_error(self) -> Iterator[None]:
        """Restore the whole state if the block fails or is interrupted."""
        attributes = dict(vars(self))
        settings = self.get_settings()
        loss = self.criterion.loss
        weights = self.copy_weights()
        rng_state = self.rng.bit_generator.state
        optimizer_state = copy.deepcopy(self.optimizer.state_dict())
        if not self.is_ensemble:
            attributes["calibration"] = copy.deepcopy(self.calibration)
        try:
            yield
        except BaseException:
            vars(self).update(attributes)
            self.criterion.xi = settings["xi"]
            self.criterion.label_smoothing = settings["label_smoothing"]
            self.criterion.loss = loss
            self.module.eval().load_state_dict(weights)
            self.optimizer.load_state_dict(optimizer_state)
            self.rng.bit_generator.state = rng_state
            raise

    def resume_from(self, record: EpochRecord) -> None:
        """Restore the ξ, the label smoothing and the calibration of an epoch."""
        self.criterion.xi = record.get("xi", self.criterion.xi)
        self.criterion.label_smoothing = record.get("label_smoothing", 0.0)
        if self.is_ensemble:
            return
        self.calibration = None
        if "inverse_temperature" in record:
            self.calibration = Calibration(
                record["inverse_temperature"], record["label_noise"]
            )

    def get_settings(self) -> EpochRecord:
        """Return what an epoch that began now would train with."""
        return {
            "xi": self.criterion.xi,
            "loss_name": self.criterion.loss_name,
            "lr": float(self.optimizer.param_groups[0]["lr"]),
            "label_smoothing": self.criterion.label_smoothing,
        }
