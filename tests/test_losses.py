import math

import pytest
import torch

from fusedepth.dataset.batches import Batch
from fusedepth.network.depth_network import Maps
from fusedepth.training.config import LossConfig, Phase
from fusedepth.training.losses import appearance, edge_error, hint_error, hint_residual, smoothness, ssim, total_loss
from fusedepth.training.presets import PRESETS
from fusedepth.training.schedule import phase_at, rate_factor

PAPER = PRESETS["paper"]


def batch_of(images, valid=None):
    size = images.shape[-2:]
    valid, no_hints = torch.ones(1, 2, 1, *size) if valid is None else valid, torch.zeros(1, 1, *size)
    return Batch(
        images[:, 0], images, valid, no_hints, no_hints, torch.zeros(1, 4), torch.tensor([0.5]), torch.zeros(1)
    )


def test_ssim_of_one_box():
    a, b = torch.rand(2, 1, 1, 3, 3, generator=torch.Generator().manual_seed(0)).double()
    covariance = ((a - a.mean()) * (b - b.mean())).mean()
    luminance = (2 * a.mean() * b.mean() + 1e-4) / (a.mean() ** 2 + b.mean() ** 2 + 1e-4)
    contrast = (2 * covariance + 9e-4) / (a.var(correction=0) + b.var(correction=0) + 9e-4)
    assert ssim(a, b).item() == pytest.approx((luminance * contrast).item())


def test_ssim_has_the_right_gradients():
    a, b = torch.rand(2, 1, 2, 5, 6, generator=torch.Generator().manual_seed(0)).double()
    assert torch.autograd.gradcheck(ssim, (a.requires_grad_(), b.requires_grad_()))


def test_ssim_keeps_its_gradients_when_compiled():
    a, b = torch.rand(2, 1, 2, 5, 6, generator=torch.Generator().manual_seed(0))
    forms = ssim, torch.compile(ssim, backend="aot_eager")
    plain, compiled = (torch.autograd.grad(form(a.requires_grad_(), b).sum(), a)[0] for form in forms)
    assert torch.allclose(plain, compiled, atol=1e-5)


def test_appearance_of_flat_images():
    a, b, mask = torch.full((1, 3, 8, 8), 0.2), torch.full((1, 3, 8, 8), 0.6), torch.ones(1, 1, 8, 8)
    assert appearance(a, a, mask).item() == pytest.approx(0, abs=1e-5)
    assert appearance(a, b, mask).item() == pytest.approx(0.85 * (1 - 0.2401 / 0.4001) / 2 + 0.15 * 0.4, abs=1e-4)


def test_smoothness_counts_both_directions_and_yields_at_edges():
    ramp = torch.arange(4.0).expand(1, 1, 4, 4)
    assert smoothness(ramp + 2 * ramp.mT, torch.zeros(1, 3, 4, 4), torch.ones(1, 1, 4, 4)).item() == pytest.approx(3)
    assert smoothness(ramp, ramp.expand(1, 3, 4, 4), torch.ones(1, 1, 4, 4)).item() == pytest.approx(math.exp(-1))


def test_hints_count_only_where_there_is_one():
    q, hints = torch.full((1, 1, 1, 2), 0.2), torch.tensor([0.1, 0]).view(1, 1, 1, 2)
    assert hint_error(hint_residual(q, hints, torch.tensor(0.1)), 3 * (hints > 0), 1).item() == pytest.approx(
        math.log(0.3 / 0.2)
    )


@pytest.mark.parametrize(("q", "weight"), [(0.05, 1.5), (0.2, 0.5)], ids=["too far", "too near"])
def test_hints_pull_harder_on_what_is_too_far(q, weight):
    residual = hint_residual(torch.full((1, 1, 1, 1), q), torch.full((1, 1, 1, 1), 0.1), torch.zeros(1))
    assert hint_error(residual, torch.ones(1, 1, 1, 1), 3).item() == pytest.approx(weight * math.log(2))


def test_a_depth_far_too_far_costs_more_than_in_proportion():
    costs = [
        hint_error(torch.full((1, 1, 1, 1), ratio), torch.ones(1, 1, 1, 1), 1, 4).item() for ratio in (0.5, -0.5, -2.0)
    ]
    assert costs == pytest.approx([0.5, 0.5 + 4 * 0.125, 2 + 4 * 1.5])


def test_edges_ignore_scale_and_count_a_missed_step():
    hints, noise, weight = torch.tensor([0.1, 0.1, 0.4]).expand(1, 1, 2, 3), torch.zeros(1), torch.ones(1, 1, 2, 3)
    assert edge_error(hint_residual(3 * hints, hints, noise), weight).item() == pytest.approx(0, abs=1e-6)
    assert edge_error(hint_residual(torch.ones(1, 1, 2, 3), hints, noise), weight).item() == pytest.approx(
        math.log(4) / 2
    )


def test_the_papers_terms_are_summed_over_views_and_scales():
    batch = batch_of(torch.full((1, 2, 3, 32, 64), 0.5))
    scales = [torch.tensor([0.2, 0.1]).view(1, 2, 1, 1).expand(1, 2, 32 >> s, 64 >> s) for s in range(4)]
    left_right, occlusion = 2 * (0.1 - 0.05), 0.01 * (0.1 + 0.05)
    losses = [total_loss(Maps(scales, None), batch, phase, PAPER.loss, 0.5).item() for phase in PAPER.phases]
    assert losses == pytest.approx(
        [4 * (left_right + occlusion), 2 * (left_right + occlusion), 2 * left_right], abs=1e-4
    )


@pytest.mark.parametrize("view", [0, 1])
def test_each_views_loss_is_least_at_the_true_disparity(view):
    wide = torch.rand(1, 3, 16, 68, generator=torch.Generator().manual_seed(0))
    batch = batch_of(torch.stack([wide[..., :64], wide[..., 4:]], dim=1))

    def loss(disparity_px):
        q = torch.full((1, 2, 16, 64), 4 / 64 / 0.5)
        q[:, view] = disparity_px / 64 / 0.5
        return total_loss(Maps([q], None), batch, Phase(scales=1), LossConfig(hints=0), 0.5)

    assert min(range(9), key=loss) == 4


@pytest.mark.parametrize(("config", "views"), [(LossConfig(), 1), (PAPER.loss, 2)])
def test_masked_pixels_stay_out_of_the_loss(config, views):
    torch.manual_seed(0)
    images, valid, q = torch.rand(1, 2, 3, 16, 64), torch.ones(1, 2, 1, 16, 64), 0.2 * torch.rand(1, views, 16, 64)
    valid[..., 10:, :] = 0
    changed = torch.where(valid > 0, images, torch.rand_like(images))
    before, after = (
        total_loss(Maps([q.requires_grad_()], None), batch_of(one, valid), Phase(), config, 0.5)
        for one in (images, changed)
    )
    assert before.item() == pytest.approx(after.item(), rel=1e-6)
    (gradient,) = torch.autograd.grad(before, q)
    assert gradient[..., :10, :].all() and not gradient[..., 10:, :].any()


def test_the_papers_schedule():
    epochs = [0, 41, 43, 49, 51, 57, 61]
    assert [rate_factor(PAPER, epoch / 70) for epoch in epochs] == [1, 1, 0.5, 0.5, 0.5, 0.25, 0.25]
    assert [phase_at(PAPER, epoch / 70).scales for epoch in epochs] == [4, 4, 4, 4, 2, 2, 2]
    assert [phase_at(PAPER, epoch / 70).regularise for epoch in epochs] == [True] * 6 + [False]
