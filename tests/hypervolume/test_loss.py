import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from skhv import (
    HypervolumeLoss,
    approximation_gap,
    hypervolume_weights,
    log_hypervolume,
    min_reference,
)


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(20, 4, generator=generator, dtype=torch.float64)
    return logits.requires_grad_(), torch.arange(20) % 4


def gradient(value, logits):
    return torch.autograd.grad(value, logits)[0]


@pytest.mark.parametrize("xi", [-4, -1.5, 0, 2])
def test_gradient_is_equation_12_from_equation_6(batch, xi):
    logits, target = batch
    losses = cross_entropy(logits, target, reduction="none")
    mu = (1 + 10**xi) * losses.max().item()
    hypervolume = torch.log(mu - losses).sum()
    assert_close(log_hypervolume(losses, mu), hypervolume)
    expected = -gradient(hypervolume, logits) / (1 / (mu - losses.detach())).sum()
    assert_close(gradient(HypervolumeLoss(xi=xi)(logits, target), logits), expected)


@pytest.mark.parametrize("xi", [-2, 0, math.inf])
@pytest.mark.parametrize("n_logits", [4, 1])
def test_the_bounded_loss_is_one_less_the_labels_probability(batch, xi, n_logits):
    logits, target = batch
    if n_logits == 1:
        output, target = logits[:, :1], target % 2
        losses = (target - output.ravel().sigmoid()).abs()
    else:
        output, losses = logits, 1 - logits.softmax(1)[range(20), target]
    expected = losses @ hypervolume_weights(losses, xi)
    value = HypervolumeLoss("bounded", xi)(output, target)
    assert_close(value, expected)
    assert_close(gradient(value, logits), gradient(expected, logits))


def test_the_bounded_loss_skips_ignored_targets_and_survives_extremes():
    logits = torch.tensor([[1e4, -1e4], [-1e4, 1e4], [0.0, 9.0]], requires_grad=True)
    value = HypervolumeLoss("bounded", math.inf)(logits, torch.tensor([0, 0, -100]))
    assert value == 0.5
    assert not gradient(value, logits).any()
    one = HypervolumeLoss("bounded")(-logits[:, 1], torch.tensor([0, 0, -100]))
    assert not gradient(one, logits).any()


@pytest.mark.parametrize("xi", [9, 400, math.inf])
def test_lemma_3_large_xi_is_the_mean(batch, xi):
    expected = gradient(cross_entropy(*batch), batch[0])
    assert_close(gradient(HypervolumeLoss(xi=xi)(*batch), batch[0]), expected)


@pytest.mark.parametrize("xi", [-12, -400, -math.inf])
def test_lemma_4_small_xi_is_the_mean_of_the_worst(xi):
    losses = torch.tensor([1.0, 3.0, 2.0, 3.0], requires_grad=True)
    value = HypervolumeLoss(lambda output, _: output, xi)(losses, losses)
    assert_close(gradient(value, losses), torch.tensor([0, 0.5, 0, 0.5]))


@given(
    st.lists(st.floats(-6e4, 6e4), min_size=1, max_size=30),
    st.floats(allow_nan=False),
    st.sampled_from([torch.float16, torch.bfloat16, torch.float32, torch.float64]),
)
def test_weights_sum_to_one_and_rise_with_the_loss(values, xi, dtype):
    weights = hypervolume_weights(torch.tensor(sorted(values), dtype=dtype), xi)
    assert weights.sum().item() == pytest.approx(1, abs=1e-5)
    assert (weights >= 0).all()
    assert (weights.diff() >= 0).all()


def test_half_precision_keeps_the_margin():
    losses = torch.tensor([0.5, 1.0, 2.0])
    assert_close(
        hypervolume_weights(losses.half(), -4), hypervolume_weights(losses, -4)
    )


def test_losses_of_zero_and_below():
    assert_close(hypervolume_weights([0.0, 0.0], -3), torch.tensor([0.5, 0.5]))
    assert_close(hypervolume_weights([-2.0, 0.0], 0), torch.tensor([1 / 3, 2 / 3]))


@pytest.mark.parametrize("ignored", [100.0, math.inf, math.nan])
def test_a_weight_is_a_count_of_rows(ignored):
    criterion = HypervolumeLoss(lambda output, _: output, xi=-1)
    losses, repeated = torch.tensor([1.0, 2.0, ignored]), torch.tensor([1.0, 1.0, 2.0])
    assert_close(
        criterion(losses, losses, torch.tensor([2, 1, 0])),
        criterion(repeated, repeated),
    )
    assert criterion(losses, losses, torch.zeros(3)) == 0


@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss(reduction="none")])
def test_ignored_targets_do_not_count(batch, loss):
    logits, target = batch
    kept = torch.arange(len(target)) % 3 > 0
    masked = target.where(kept, -100)
    criterion = HypervolumeLoss(loss, xi=0)
    assert_close(criterion(logits, masked), criterion(logits[kept], target[kept]))
    sequences = logits.view(4, 5, -1).transpose(1, 2), masked.view(4, 5)
    assert_close(criterion.eval()(*sequences), cross_entropy(*sequences))


def test_smoothing_is_cross_entropy_with_soft_targets(batch):
    logits, target = batch
    shares = torch.arange(1.0, logits.shape[1] + 1)
    shares /= shares.sum()
    soft = 0.8 * torch.eye(len(shares))[target] + 0.2 * shares
    criterion = HypervolumeLoss(xi=math.inf, label_smoothing=0.2, class_shares=shares)
    assert_close(criterion(logits, target), cross_entropy(logits, soft.to(logits)))
    even, logit = HypervolumeLoss(label_smoothing=0.2), logits[:, :1]
    both = torch.cat([0 * logit, logit], 1)
    assert_close(even(logit, target % 2), even(both, target % 2))


@given(st.integers(0, 999), st.sampled_from([-3, 0, math.inf]))
def test_each_member_has_its_own_hypervolume(seed, xi):
    rng = torch.Generator().manual_seed(seed)
    logits, target = torch.randn(6, 3, 4, generator=rng), torch.arange(6) % 4
    weights = torch.randint(3, (6, 3), generator=rng)
    criterion = HypervolumeLoss(xi=xi)
    alone = [criterion(logits[:, m], target, weights[:, m]) for m in range(3)]
    assert_close(criterion(logits, target, weights, members=True), sum(alone) / 3)


@pytest.mark.parametrize("xi", [-3, math.inf])
@pytest.mark.parametrize("loss", [None, "bounded"])
@pytest.mark.parametrize("members", [False, True])
def test_loss_reads_no_tensor_values_outside_the_cpu(xi, loss, members):
    # A tensor on the meta device has no values, so any read raises.
    shape = (20, 3, 4) if members else (20, 4)
    logits = torch.empty(shape, device="meta", requires_grad=True)
    target = torch.empty(20, dtype=torch.int64, device="meta")
    criterion = HypervolumeLoss(loss, xi)
    for weights in None, torch.ones(20), torch.ones(20, device="meta"):
        value = criterion(logits, target, weights, members=members)
        assert gradient(value, logits).shape == shape


def test_evaluation_gives_the_mean(batch):
    assert_close(HypervolumeLoss(xi=-3).eval()(*batch), cross_entropy(*batch))


def test_one_logit_serves_two_classes(batch):
    logit, target = batch[0][:, :1], batch[1] % 2
    assert_close(
        HypervolumeLoss()(logit, target),
        HypervolumeLoss()(torch.cat([0 * logit, logit], 1), target),
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: HypervolumeLoss(nn.CrossEntropyLoss())(*b), "reduction='none'"),
        (lambda b: HypervolumeLoss(nn.NLLLoss(), label_smoothing=0.1), "of your own"),
        (lambda b: HypervolumeLoss(xi=math.nan), "xi must be"),
        (lambda b: HypervolumeLoss()(*b, -torch.ones(20)), "non-negative"),
        (lambda b: hypervolume_weights([], 0), "shape"),
        (lambda b: log_hypervolume([1.0], 1.0), "above every loss"),
        (lambda b: approximation_gap(1, 0, 1), "above the largest"),
        (lambda b: min_reference(0, 0, 1), "positive"),
        (lambda b: min_reference(1, 2, 1), "low <= high"),
    ],
)
def test_bad_input(batch, call, message):
    with pytest.raises(ValueError, match=message):
        call(batch)


@given(st.floats(0.01, 5), st.floats(-5, 5), st.floats(0.01, 5))
def test_bounds_are_equations_8_and_10_and_bound_the_weights(nu, low, width):
    high = low + width
    mu = min_reference(nu, low, high)
    assert mu == pytest.approx(
        max(high, ((1 + nu) * high - low) / nu, (high - (1 - nu) * low) / nu), abs=1e-9
    )
    ratio = (mu - low) / (mu - high)
    assert approximation_gap(mu, low, high) == pytest.approx(
        max(ratio - 1, 1 - 1 / ratio)
    )
    weights = 1 / (mu - torch.linspace(low, high, 9, dtype=torch.float64))
    assert (weights / weights.mean() - 1).abs().max() <= nu
