"""The single-solution hypervolume of per-sample losses, and its normalised gradient."""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn import functional

from skhv._serialization.versioning import Versioned
from skhv._validation import is_number, require
from skhv.hypervolume._devices import copy_to_device

PerSampleLoss = Callable[[Tensor, Tensor], Tensor]
Loss = PerSampleLoss | Literal["bounded"] | None

# From here up, the weights are equal to within double precision.
_XI_OF_THE_MEAN = 17


def log_hypervolume(losses: Tensor | ArrayLike, mu: float | Tensor) -> Tensor:
    """Return the logarithm of the hypervolume, ``Σ log(μ − l)``.

    Parameters
    ----------
    losses : tensor or array-like of shape (n_samples,)
        The per-sample losses.
    mu : float
        The reference point μ, above every loss.

    Returns
    -------
    torch.Tensor
        A scalar, differentiable in ``losses``.

    Examples
    --------
    >>> log_hypervolume([1.0, 2.0], mu=3.0)
    tensor(0.6931)
    """
    gaps = mu - _widen(torch.as_tensor(losses))
    require((gaps > 0).all(), "mu", mu, "above every loss")
    return gaps.log().sum()


def hypervolume_weights(
    losses: Tensor | ArrayLike,
    xi: float,
    sample_weight: Tensor | ArrayLike | None = None,
) -> Tensor:
    """Return the weight that the hypervolume's gradient gives to each loss.

    With ``m = max(l)`` and the reference point ``μ = (1 + 10^ξ)·m``, the weights are
    ``w ∝ 1 / (μ − l)``. If no loss is positive, ``μ = m + 10^ξ·max|l|``.

    Parameters
    ----------
    losses : tensor or array-like of shape (n_samples,)
        The per-sample losses.
    xi : float
        ξ. ``inf`` weights all rows alike; very negative values weight only the worst.
    sample_weight : tensor or array-like of shape (n_samples,), default=None
        Factors on the weights. A row of weight 0 does not count towards ``m``. Those on
        a GPU are not checked, and count as 0 if negative.

    Returns
    -------
    torch.Tensor of shape (n_samples,)
        Weights that sum to 1, in at least float32, with no gradient.

    Examples
    --------
    >>> hypervolume_weights([0.0, 1.0], xi=0)
    tensor([0.3333, 0.6667])
    >>> hypervolume_weights([0.0, 1.0], xi=float("inf"))
    tensor([0.5000, 0.5000])
    """
    check_xi(xi)
    losses = _widen(torch.as_tensor(losses))
    shape = tuple(losses.shape)
    require(len(shape) == 1 and shape[0], "The shape of losses", shape, "(n_samples,)")
    return _weights(losses.detach(), xi, _as_weights(sample_weight, losses))


class HypervolumeLoss(Versioned, nn.Module):
    """A criterion whose gradient is the hypervolume's, ``Σ w·∇l``.

    The value is ``Σ w·l``, with ``w`` from :func:`hypervolume_weights`. After
    ``.eval()`` it is the plain mean loss, so that a validation loss does not jump
    when ξ changes. On a GPU it never synchronizes with the host, so a CUDA graph can
    capture it.

    Parameters
    ----------
    loss : callable or "bounded", default=None
        ``loss(input, target)`` with one value a row, such as a torch loss with
        ``reduction="none"``; further dimensions are averaged. ``None`` is
        cross-entropy on logits, of which one a row serves for two classes.
        ``"bounded"`` is ``1 − p``, where ``p`` is the probability that such logits
        give the row's label. As ξ rises, its hypervolume lets go of the rows whose
        labels the model cannot believe. Start it from a trained model or at a low ξ.
    xi : float, default=-1.0
        ξ. Assign to the attribute ``xi`` to change it during training.
    label_smoothing : float, default=0.0
        The share of each target that the default loss spreads over the classes, in
        training.
    class_shares : array-like of shape (n_classes,), default=None
        How it is spread. ``None`` is evenly, as in torch, which can outweigh a rare
        class's own rows.
    ignore_index : int or None, default=-100
        Targets of this value do not count, as in torch's cross-entropy. A ``loss`` of
        your own goes by its attribute of this name, if it has one.
    across_ranks : bool, default=True
        Once :mod:`torch.distributed` is initialised, treat the ranks' batches as one.
        Gradients averaged over the ranks, as ``DistributedDataParallel`` averages
        them, then equal those of one process. Every rank must make the same calls.

    Examples
    --------
    >>> logits = torch.tensor([[2.0, 0.0], [2.0, 0.0]])
    >>> target = torch.tensor([0, 1])
    >>> HypervolumeLoss(xi=float("inf"))(logits, target)
    tensor(1.1269)
    >>> HypervolumeLoss(xi=-3)(logits, target)
    tensor(2.1248)
    """

    class_shares: Tensor | None

    def __init__(
        self,
        loss: Loss = None,
        xi: float = -1.0,
        *,
        label_smoothing: float = 0.0,
        class_shares: ArrayLike | None = None,
        ignore_index: int | None = -100,
        across_ranks: bool = True,
    ) -> None:
        super().__init__()
        is_function = callable(loss) and not isinstance(loss, type)
        needed = "None, 'bounded', a function or an instance"
        require(is_function or loss in (None, "bounded"), "loss", loss, needed)
        self.loss = loss
        self.xi = check_xi(xi)
        self.label_smoothing = _check_smoothing(label_smoothing, loss)
        shares = None if class_shares is None else torch.as_tensor(class_shares).float()
        self.register_buffer("class_shares", shares, persistent=False)
        self.ignore_index = ignore_index
        self.across_ranks = across_ranks

    def forward(
        self,
        input: Tensor,  # noqa: A002 (torch's name for it)
        target: Tensor,
        sample_weight: Tensor | None = None,
        *,
        members: bool = False,
    ) -> Tensor:
        """Return the weighted loss of a batch, as a scalar.

        With ``members``, the second axis of ``input``, and any of ``sample_weight``,
        runs over an ensemble. Each member has its own hypervolume, and the result is
        their mean.

        A negative ``sample_weight`` on the CPU raises a ``ValueError``. On a GPU, where
        the check would synchronize with the host, it counts as 0.
        """
        if members:
            losses = self._compute_member_losses(input, target)
            if sample_weight is not None:
                sample_weight = sample_weight.reshape(len(input), -1).T.expand_as(
                    losses
                )
        else:
            losses = self._compute_sample_losses(input, target)
        sample_weight = _as_weights(sample_weight, losses)
        if (share := self._counted_share(target, losses.dtype)) is not None:
            losses = losses / share.where(share > 0, 1.0)
            share = share.expand_as(losses)
            sample_weight = share if sample_weight is None else share * sample_weight

        xi = self.xi if self.training else math.inf
        joint = self.across_ranks and self.training and _has_ranks()
        if xi >= _XI_OF_THE_MEAN and sample_weight is None and not joint:
            return losses.mean()
        if sample_weight is not None:
            losses = losses.where(sample_weight > 0, 0.0)
        weights = _weights(losses.detach(), xi, sample_weight, joint)
        value = (losses * weights).sum(-1).mean() if members else losses.dot(weights)
        return value * dist.get_world_size() if joint else value

    @property
    def loss_name(self) -> str:
        """``"cross_entropy"``, ``"bounded"``, or the name of a loss of your own."""
        if callable(self.loss):
            return getattr(self.loss, "__name__", type(self.loss).__name__)
        return self.loss or "cross_entropy"

    def extra_repr(self) -> str:
        """Show ξ in the module's ``repr``."""
        return f"xi={self.xi}"

    def _compute_member_losses(self, output: Tensor, target: Tensor) -> Tensor:
        """Return losses of shape (n_members, n_rows)."""
        n_rows, n_members = output.shape[:2]
        has_classes = output.ndim == 3 and output.shape[2] > 1 and target.ndim == 1
        if has_classes and not callable(self.loss):
            # With the rows last, the softmax over a few classes is vectorized.
            targets = target.expand(n_members, n_rows)
            return self._compute_built_in_loss(output.permute(1, 2, 0), targets)
        outputs = output.transpose(0, 1).flatten(0, 1)
        losses = self._compute_sample_losses(outputs, torch.cat([target] * n_members))
        return losses.view(n_members, n_rows)

    def _compute_built_in_loss(self, output: Tensor, target: Tensor) -> Tensor:
        ignored = -100 if self.ignore_index is None else self.ignore_index
        if self.loss is None:
            smoothing = self.label_smoothing if self.training else 0.0
            shares = self.class_shares if smoothing else None
            return cross_entropy(output, target, smoothing, shares, ignored)
        # Beside one logit, an ignored target gives a large negative cross-entropy.
        surprise = cross_entropy(output, target, 0.0, None, ignored).clamp(min=0)
        return -surprise.neg().expm1()

    def _compute_sample_losses(self, output: Tensor, target: Tensor) -> Tensor:
        if callable(self.loss):
            losses = self.loss(output, target)
        else:
            losses = self._compute_built_in_loss(output, target)
        if losses.shape[:1] != target.shape[:1]:
            raise ValueError(
                f"loss returned shape {tuple(losses.shape)} for {len(target)} rows; it "
                "must return one value a row. Give torch's losses reduction='none'."
            )
        losses = _widen(losses)
        return losses if losses.ndim == 1 else losses.flatten(1).mean(1)

    def _counted_share(self, target: Tensor, dtype: torch.dtype) -> Tensor | None:
        """Return the share of each row's targets that count, or None if all do."""
        ignored = getattr(
            self.loss if callable(self.loss) else self, "ignore_index", None
        )
        # Only on the CPU can the host read the test without synchronizing.
        if ignored is None or (target.is_cpu and not (target == ignored).any()):
            return None
        is_counted = (target != ignored).to(dtype)
        return is_counted if target.ndim == 1 else is_counted.flatten(1).mean(1)


def cross_entropy(
    logits: Tensor,
    target: Tensor,
    smoothing: float,
    shares: Tensor | None,
    ignored: int,
) -> Tensor:
    """Return each row's cross-entropy, from one logit a class or one for two."""
    logits = _widen(logits)
    if is_single_logit(logits):
        logits, target = logits.flatten(), target.flatten().to(logits.dtype)
        if smoothing:
            share = 0.5 if shares is None else shares[1]
            target = (1 - smoothing) * target + smoothing * share
        return functional.binary_cross_entropy_with_logits(
            logits, target, reduction="none"
        )
    if shares is None:
        return functional.cross_entropy(
            logits,
            target,
            reduction="none",
            ignore_index=ignored,
            label_smoothing=smoothing,
        )
    log_proba = logits.log_softmax(dim=1)
    own = functional.nll_loss(log_proba, target, ignore_index=ignored, reduction="none")
    shares = shares.view(-1, *[1] * (target.ndim - 1))
    spread = (log_proba * (-smoothing * shares)).sum(1) * (target != ignored)
    return spread.add(own, alpha=1 - smoothing)


def is_single_logit(logits: Tensor) -> bool:
    """Tell whether a module's output has one value a row."""
    return logits.ndim == 1 or logits.shape[1:] == (1,)


def check_xi(xi: float) -> float:
    """Return ξ as a float, or raise."""
    require(is_number(xi), "xi", xi, "a number, or inf for the mean loss")
    return float(xi)


def _check_smoothing(smoothing: float, loss: Loss) -> float:
    """Return the label smoothing as a float, or raise."""
    require(is_number(smoothing, 0, 1), "label_smoothing", smoothing, "from 0 to 1")
    needed = "0 beside the bounded loss or one of your own, which it cannot reach"
    require(loss is None or not smoothing, "label_smoothing", smoothing, needed)
    return float(smoothing)


def _weights(
    losses: Tensor, xi: float, sample_weight: Tensor | None, joint: bool = False
) -> Tensor:
    """Return weights that sum to 1 along the last axis."""
    if xi >= _XI_OF_THE_MEAN and sample_weight is not None:
        weights = sample_weight.clamp(min=0)
    elif xi >= _XI_OF_THE_MEAN:
        weights = torch.ones_like(losses)
    else:
        high, margin = _compute_reference(losses, xi, sample_weight, joint)
        # μ − l as (m − l) + 10^ξ·m, since (1 + 10^ξ)·m can round to m.
        weights = torch.rsub(losses, high).add_(margin).reciprocal_()
        if sample_weight is not None:
            weights = (weights * sample_weight).where(sample_weight > 0, 0.0)
    total = weights.sum() if weights.ndim == 1 else weights.sum(1, keepdim=True)
    if joint:
        dist.all_reduce(total)
    if sample_weight is not None:
        total = total.where(total > 0, 1.0)
    return weights.div_(total)


def _compute_reference(
    losses: Tensor, xi: float, sample_weight: Tensor | None, joint: bool
) -> tuple[Any, Any]:
    """Return the largest loss ``m`` and the margin ``μ − m``, as floats or tensors."""
    high = _compute_maximum(losses, sample_weight, joint)
    # Within these limits, neither a reciprocal nor the sum of them can overflow.
    limit = torch.finfo(losses.dtype).max ** 0.75
    # Floats are faster, and only on the CPU does reading one not synchronize.
    if high.is_cpu and losses.ndim == 1 and (value := high.item()) > 0:
        return value, min(max(10.0**xi * value, 1 / limit), limit)
    scale = high.where(high > 0, _compute_maximum(-losses, sample_weight, joint))
    return high, (scale * 10.0**xi).clamp_(1 / limit, limit)


def _compute_maximum(
    values: Tensor, sample_weight: Tensor | None, joint: bool
) -> Tensor:
    """Return the maximum over the rows of positive weight, with a last axis of 1."""
    if sample_weight is not None:
        values = values.where(sample_weight > 0, -math.inf)
    if not values.shape[-1]:  # a rank's batch may be empty
        values = values.new_full((*values.shape[:-1], 1), -math.inf)
    largest = values.amax(-1, keepdim=True)
    if joint:
        dist.all_reduce(largest, op=dist.ReduceOp.MAX)
    return largest


def _as_weights(weights: Tensor | ArrayLike | None, losses: Tensor) -> Tensor | None:
    if weights is None:
        return None
    weights = torch.as_tensor(weights, dtype=losses.dtype)
    if weights.shape != losses.shape or (
        weights.is_cpu and not (weights.numpy(force=True) >= 0).all()
    ):
        raise ValueError(
            "sample_weight must hold one non-negative weight for each of the "
            f"{losses.shape[-1]} rows; got shape {tuple(weights.shape)}, with a "
            f"minimum of {weights.min()}."
        )
    return copy_to_device(weights.detach(), losses.device)


def _widen(values: Tensor) -> Tensor:
    return values if values.dtype in (torch.float32, torch.float64) else values.float()


def _has_ranks() -> bool:
    return dist.is_available() and dist.is_initialized()
