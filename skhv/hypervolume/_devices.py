"""Copying tensors to a device without synchronizing it with the host."""

from typing import Any

import torch
from torch import Tensor


def is_cuda(device: Any) -> bool:
    """Return whether ``device``, which may be None, names a CUDA device."""
    return str(getattr(device, "type", device)).startswith("cuda")


def copy_to_device(
    values: Tensor, device: Any, dtype: torch.dtype | None = None
) -> Tensor:
    """Return ``values`` on ``device``, asynchronously if that is a CUDA device.

    A copy to the host must block, since the host could read it before it completes.
    """
    return values.to(device, dtype, non_blocking=values.is_cpu and is_cuda(device))
