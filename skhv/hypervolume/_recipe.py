"""The defaults that follow the data, and all that differs for the built-in network."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from skhv.hypervolume._batching import Rows, as_arguments
from skhv.hypervolume._encoding.encoder import SAMPLE_ROWS
from skhv.hypervolume._network import TabularNetwork

_SAMPLE_VALUES = 2**21
# A wide table gets fewer pieces a column, so that a row has at most this many.
_MAX_PIECES = 4096
# Rows of a table in one forward pass without gradients: as many as keep its values
# and its hidden layers in the processor's cache.
_MAX_FORWARD_ROWS = 1024
_MAX_FORWARD_VALUES = 2**16
# On a GPU each batch costs its kernel launches, so the built-in network's batches are
# this many times as large. 2²⁰ values with 32 linear pieces each take 128 MiB.
_GPU_FORWARD_FACTOR = 16
_STREAM_ROWS = 10**6


@dataclass
class Recipe:
    """What ``"auto"`` stands for. These defaults are those of a user's module."""

    lr: float = 5e-3
    min_lr: float = 1e-3
    patience: int = 5
    short_patience: int | None = None
    batch_size: int = 256
    label_smoothing: float = 0.0
    class_shares: list[float] | None = None
    adamw: dict[str, Any] = field(default_factory=dict)
    network: dict[str, Any] | None = None
    forward_flops: float | None = None

    @classmethod
    def for_network(
        cls,
        train: Rows,
        n_classes: int,
        *,
        n_members: int,
        n_levels: Sequence[int],
        n_stages: int,
        has_trees: bool,
        is_validated: bool,
        is_stream: bool,
        seed: int,
    ) -> Self:
        """Size the built-in network by the rows. A stream is taken to be long."""
        n_rows = _STREAM_ROWS if is_stream else len(train)
        class_shares = train.compute_class_shares(n_classes).tolist()
        if is_stream:  # one chunk says little about the balance
            class_shares = [1 / n_classes] * n_classes
        assert train.width is not None
        inputs = sample_inputs(train)
        # A layer narrower than the classes could not tell them all apart.
        width = max(
            (64 if n_classes == 2 else 96) if n_rows < 30_000 else 128,
            min(n_classes, 512),
        )
        network = {
            "sample": inputs["X"].numpy(),
            "sparse_sample": inputs.get("sparse"),
            "n_classes": n_classes,
            "n_members": n_members,
            "n_levels": n_levels,
            "n_stages": n_stages,
            "hidden_layer_sizes": (width, width),
            "n_bins": min(32, max(_MAX_PIECES // train.width, 4)),
            "class_shares": class_shares,
            "seed": seed,
        }
        return cls(
            lr=0.012,
            min_lr=0.002,
            # A long epoch is many steps, and its validation loss has little noise.
            patience=min(max(200_000 // n_rows, 2), 5),
            # Boosted trees make up for what longer plateaus would add to the network.
            short_patience=3 if has_trees and n_rows < 30_000 else None,
            # Most of the time of a narrow network's step does not depend on the rows.
            batch_size=512 if n_classes == 2 else 256,
            # Only validation rows can undo its effect on the probabilities.
            label_smoothing=0.1 if is_validated else 0.0,
            class_shares=class_shares,
            adamw={"weight_decay": math.sqrt(280 / n_rows), "betas": (0.9, 0.95)},
            network=network,
        )

    def build_network(self, settings: dict[str, Any]) -> nn.Module:
        """Return the built-in network, with the user's settings over the recipe's."""
        assert self.network is not None
        if taken := settings.keys() & {
            "n_members",
            "n_levels",
            "n_stages",
            "sparse_sample",
        }:
            raise ValueError(
                f"module__{taken.pop()} follows from the data, and from the "
                "classifier's n_members and categorical_features. Set those."
            )
        return TabularNetwork(**self.network | settings)

    def get_batch_size(
        self, size: int | str, rows: Rows, training: bool, is_gpu_network: bool
    ) -> int:
        """Return the rows in a batch, given the parameter.

        ``is_gpu_network`` is true for the built-in network on a GPU.
        """
        if isinstance(size, str):
            # Eight steps an epoch or more, and larger batches only for large tables.
            size = max(
                min(len(rows) // 8, self.batch_size), min(len(rows) // 256, 1024), 32
            )
            size = math.ceil(len(rows) / math.ceil(len(rows) / size))
        if size == -1:
            return len(rows)
        if training or rows.width is None:
            return int(size)
        row_count = min(_MAX_FORWARD_VALUES // rows.width, _MAX_FORWARD_ROWS)
        return max(size, row_count * (_GPU_FORWARD_FACTOR if is_gpu_network else 1))

    def optimizer_settings(
        self, optimizer: Any, parameters: list[Any]
    ) -> dict[str, Any]:
        """Return defaults that suit Adam and AdamW."""
        if optimizer not in (torch.optim.Adam, torch.optim.AdamW):
            return {}
        # The fused step reads a parameter's memory in order, whatever its strides.
        fused = all(
            not is_lazy(p) and p.is_floating_point() and p.is_contiguous()
            for p in parameters
        )
        return {"fused": fused} | (self.adamw if optimizer is torch.optim.AdamW else {})


def sample_inputs(rows: Rows) -> Mapping[str, Any]:
    """Return the built-in network's arguments for enough rows to scale its columns."""
    assert rows.width is not None
    sample = rows.spread(min(SAMPLE_ROWS, _SAMPLE_VALUES // rows.width + 64))
    return as_arguments(sample.batch()[0])


def auto_members(n_rows: int) -> int:
    """Return the ensemble's size: largest where members are cheap and vary most."""
    return 6 if n_rows < 2000 else 5 if n_rows < 30_000 else 3
