"""The loss terms. Everything here is float32: SSIM's variances cancel badly in 16 bits."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fusedepth.dataset.batches import Batch
from fusedepth.geometry.warp import columns_from_shift, disparity_from_q, sample_columns, seen_from_right
from fusedepth.network.depth_network import Maps
from fusedepth.network.layers import bilinear
from fusedepth.training.config import LossConfig, Phase

SSIM_SHARE = 0.85
HINT_NOISE = 0.0015  # in disparity, as a fraction of the whole picture's width, however much of it a crop has
SPREAD_WEIGHT = 0.02  # its head has an optimiser state of its own, so this only keeps it out of the clipping


def _box_means(image: Tensor) -> Tensor:
    rows = (image[..., :-2, :] + image[..., 1:-1, :]).add_(image[..., 2:, :])
    # The last step is not in place, or compiling in PyTorch 2.11 would give `_Box` a gradient of zero.
    return (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:]) * (1 / 9)


class _Box(torch.autograd.Function):
    """3x3 means, without padding. Pooling, and the slices' own gradients, are several times slower."""

    @staticmethod
    def forward(context: object, image: Tensor) -> Tensor:
        return _box_means(image)

    @staticmethod
    def backward(context: object, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return _box_means(F.pad(gradient, (2, 2, 2, 2)))


def _box(image: Tensor) -> Tensor:
    return _Box.apply(image)


def ssim(a: Tensor, b: Tensor) -> Tensor:
    """Wang et al. 2004, over 3x3 boxes: two (B, C, H, W) images -> (B, C, H - 2, W - 2)."""
    mean_a, mean_b = _box(a), _box(b)
    product, squares = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    covariance, variances = _box(a * b) - product, _box(a * a + b * b) - squares
    return (2 * product + 0.01**2) * (2 * covariance + 0.03**2) / ((squares + 0.01**2) * (variances + 0.03**2))


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """(B, 1, H, W) -> (B,). By sample, so that a batch's loss is the mean of its parts'."""
    return (values * mask).sum((1, 2, 3)) / mask.sum((1, 2, 3)).clamp(min=1)


def appearance(image: Tensor, rebuilt: Tensor, mask: Tensor) -> Tensor:
    """Godard et al. 2017: (B,) mix of SSIM and L1."""
    structure = ((1 - ssim(image, rebuilt)) / 2).clamp(0, 1).mean(1, keepdim=True)
    difference = (image - rebuilt).abs().mean(1, keepdim=True)
    whole_boxes = (_box(mask) > 0.99).float()
    return SSIM_SHARE * masked_mean(structure, whole_boxes) + (1 - SSIM_SHARE) * masked_mean(difference, mask)


def smoothness(disparity: Tensor, image: Tensor, valid: Tensor) -> Tensor:
    """Godard et al. 2017: (B,) edge-aware gradients, in x and in y."""
    along_x, along_y = (
        masked_mean(
            disparity.diff(dim=axis).abs() * (-image.diff(dim=axis).abs().mean(1, keepdim=True)).exp(),
            _both_neighbours(valid, axis),
        )
        for axis in (3, 2)
    )
    return along_x + along_y


def _both_neighbours(mask: Tensor, axis: int) -> Tensor:
    steps = mask.shape[axis] - 1
    return mask.narrow(axis, 0, steps) * mask.narrow(axis, 1, steps)


def hint_residual(q: Tensor, hint_q: Tensor, noise_q: Tensor) -> Tensor:
    """The (B, 1, H, W) log ratio of q to the hints'.

    Adding their (B, 1, 1, 1) noise to both keeps the far distance, where they are all noise, from dominating.
    """
    return ((q + noise_q) / (hint_q + noise_q)).log()


def hint_error(ratio: Tensor, weight: Tensor, too_far: float, far_too_far: float = 0.0) -> Tensor:
    """After Watson et al. 2019: (B,) distance in log depth from the hints. The two sides' weights average 1."""
    error = F.leaky_relu(ratio, -too_far)
    if far_too_far:
        error = error + far_too_far * F.huber_loss(ratio.clamp(max=0), torch.zeros_like(ratio), reduction="none")
    return masked_mean(error, weight) * 2 / (1 + too_far)


def edge_error(ratio: Tensor, weight: Tensor) -> Tensor:
    """Gradient matching (Li and Snavely 2018): (B,) change in the log ratio between neighbours that have hints."""
    known = weight.clamp(max=1)
    along_x, along_y = (masked_mean(ratio.diff(dim=axis).abs(), _both_neighbours(known, axis)) for axis in (3, 2))
    return along_x + along_y


def hints_like(q: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """The hints' q and weight, at q's size."""
    hint_q, weight = (
        F.interpolate(one, q.shape[-2:], mode="nearest-exact") for one in (batch.hint_q, batch.hint_weight)
    )
    return hint_q, weight


def spread_error(q: Tensor, log_spread: Tensor, batch: Batch, noise_q: Tensor) -> Tensor:
    """(B,) Laplace likelihood of the error in log depth (Kendall and Gal 2017), where the hints can measure it."""
    (hint_q, weight), log_spread = hints_like(q, batch), bilinear(log_spread, q.shape[-2:])
    error = (q.detach() / torch.maximum(hint_q, noise_q)).log().abs().clamp(max=1)
    # Offset, so that the logged loss stays positive.
    return masked_mean(error / log_spread.exp() + log_spread + 6, weight.clamp(max=1) * (hint_q > noise_q))


def shrunk(maps: Tensor, like: Tensor) -> Tensor:
    """(B, V, C, H, W) by area averaging."""
    if maps.shape[-2:] == like.shape[-2:]:
        return maps
    return F.adaptive_avg_pool2d(maps.flatten(1, 2), like.shape[-2:]).unflatten(1, maps.shape[1:3])  # type: ignore[arg-type]


def warping_error(q: Tensor, batch: Batch, config: LossConfig, reference_m: float) -> Tensor:
    """The (B,) appearance and left-right terms at one scale, weighted, and summed over q's views."""
    images, valid = shrunk(batch.images, q), shrunk(batch.valid, q)
    total = torch.zeros_like(batch.offset)
    for view in range(q.shape[1]):
        own, other = q[:, view : view + 1], 1 - view
        disparity = disparity_from_q(own, batch.baseline_m, batch.offset)
        columns = columns_from_shift(disparity if view else -disparity)
        mask = (valid[:, view] * sample_columns(valid[:, other], columns.detach()) > 0.99).float()
        if config.mask_unseen and view == 0:
            mask = mask * seen_from_right(columns.detach())
        total = total + config.appearance * appearance(images[:, view], sample_columns(images[:, other], columns), mask)
        if config.left_right:
            gap = (own - sample_columns(q[:, other : other + 1], columns)).abs() * reference_m
            total = total + config.left_right * masked_mean(gap, mask)
    return total


def _regularisers(q: Tensor, batch: Batch, smoothness_weight: float, occlusion_weight: float) -> Tensor:
    """The (B,) smoothness and occlusion terms at one scale, weighted, and summed over q's views."""
    images, valid = (shrunk(maps[:, : q.shape[1]], q) for maps in (batch.images, batch.valid))
    total = torch.zeros_like(batch.offset)
    for view in range(q.shape[1]):
        own, mask = q[:, view : view + 1], (valid[:, view] > 0.99).float()
        total = total + smoothness_weight * smoothness(own, images[:, view], mask)
        total = total + occlusion_weight * masked_mean(own, mask)
    return total


def total_loss(maps: Maps, batch: Batch, phase: Phase, config: LossConfig, reference_m: float) -> Tensor:
    """The paper's unit is disparity at the reference baseline."""
    scales, total = maps.q, torch.zeros_like(batch.offset)
    noise_q = HINT_NOISE / batch.baseline_m.view(-1, 1, 1, 1)
    for scale, q in enumerate(scales[: phase.scales]):
        if scale < config.appearance_scales:
            if config.warps:
                total = total + warping_error(q, batch, config, reference_m)
            if phase.regularise and (config.smoothness or config.occlusion):
                total = total + _regularisers(q * reference_m, batch, config.smoothness / 2**scale, config.occlusion)
        if config.hints:
            hint_q, weight = hints_like(q, batch)
            ratio = hint_residual(q[:, :1], hint_q, noise_q)
            total = total + config.hints / 2**scale * hint_error(ratio, weight, config.too_far, config.far_too_far)
            if config.edges:
                total = total + config.edges * edge_error(ratio, weight)
    if maps.log_spread is not None:  # without hints this is 0, but DDP still wants its gradients
        total = total + SPREAD_WEIGHT * spread_error(scales[1][:, :1], maps.log_spread, batch, noise_q)
    return total.mean()
