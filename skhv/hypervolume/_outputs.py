"""Reading a module's output as logits, and refusing what is not."""

from typing import Any

import torch
from torch import Tensor

from skhv.hypervolume._loss import is_single_logit

_RESHAPES = ("View", "Squeeze", "Unsqueeze", "Select", "Reshape", "ToCopy")


def first_output(output: Any) -> Tensor:
    """Return the logits of a module that, as skorch allows, returns more after them."""
    return output[0] if isinstance(output, tuple) else output


def class_logits(output: Any) -> Tensor:
    """Return one logit a class, in a dtype that numpy has."""
    logits = first_output(output)
    if logits.dtype == torch.bfloat16:
        logits = logits.float()
    if logits.ndim == 3:  # an ensemble's, in training
        return logits.mean(dim=1)
    if is_single_logit(logits):
        return torch.stack([torch.zeros_like(logits), logits], dim=1).flatten(1)
    return logits


def check_logits(output: Any, n_classes: int) -> None:
    """Raise unless the output, with its autograd graph, is logits for the classes."""
    logits = first_output(output)
    if not isinstance(logits, Tensor) or logits.ndim not in (1, 2):
        shape = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits)
        raise ValueError(
            f"The module returned {shape}; it must return logits of shape "
            f"(n_rows, {n_classes})."
        )
    n_outputs = 1 if is_single_logit(logits) else logits.shape[1]
    if n_outputs != n_classes and (n_outputs, n_classes) != (1, 2):
        raise ValueError(
            f"The module has {n_outputs} outputs, but y has {n_classes} classes. It "
            "must return one logit a class, or one logit for two classes."
        )
    if _ends_in_sigmoid(logits) or (n_outputs > 1 and _sums_to_one(logits.detach())):
        raise ValueError(
            "The module returns probabilities, but must return logits. Remove its "
            "final softmax or sigmoid."
        )


def _sums_to_one(values: Tensor) -> bool:
    tolerance = 10 * torch.finfo(values.dtype).eps
    return bool((values >= 0).all() and ((values.sum(1) - 1).abs() < tolerance).all())


def _ends_in_sigmoid(values: Tensor) -> bool:
    # Untrained logits can lie in (0, 1) by chance, so only the graph can tell.
    node = values.grad_fn
    while node is not None and node.name().startswith(_RESHAPES):
        node = node.next_functions[0][0]
    return node is not None and node.name().startswith("Sigmoid")
