"""What an exported graph does: the whole path from a camera's frame to metres."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fusedepth.exporting.resizing import enlarged_map, lines_at, shrunk_frame
from fusedepth.geometry.camera import Size
from fusedepth.geometry.view import NO_ROTATION, View
from fusedepth.model.onnx_model import ALLOW
from fusedepth.model.post_process import regions_for
from fusedepth.model.routes import Route
from fusedepth.model.torch_model import TorchModel
from fusedepth.network.layers import bilinear


class _GridSampling(nn.Module):
    """Reads (1, C, h, w) maps of `size` at (H, W, 2) pixels."""

    def __init__(self, pixels: np.ndarray, size: Size) -> None:
        super().__init__()
        self.grid = torch.from_numpy((pixels + 0.5) * 2 / size - 1).float()[None]

    def forward(self, maps: Tensor) -> Tensor:
        return F.grid_sample(maps, self.grid, padding_mode="border", align_corners=False)


class _LineSampling(nn.Module):
    """The same where rows stay rows and columns stay columns, with operators that more accelerators have."""

    def __init__(self, pixels: np.ndarray, _: Size) -> None:
        super().__init__()
        self.columns, self.rows = pixels[0, :, :1], pixels[:, :1, 1]

    def forward(self, maps: Tensor) -> Tensor:
        return lines_at(lines_at(maps, 3, self.columns), 2, self.rows)


def needs_grid(view: View) -> bool:
    return not view.lens.is_ideal or view.rotation != NO_ROTATION


class FrameToDepth(nn.Module):
    """`View.resample`, the network and `View.depth_m_from_q` as one graph."""

    allow_unfamiliar: Tensor

    def __init__(self, model: TorchModel, route: Route) -> None:
        super().__init__()
        view = route.view
        self.module, self.view, self.is_metric = model.module, view, model.info.is_metric
        self.extent, self.regions = torch.tensor([route.extent]), regions_for(route).clone()
        self.register_buffer(ALLOW, torch.tensor([model.allow_unfamiliar]))
        self.is_resize = view.is_resize
        self.names = ["depth_m" if self.is_metric else "relative_disparity", *model.module.names[1:-1]]
        self.names += ["familiar"] * (model.module.network.familiarity is not None)
        if not view.is_resize:
            pixels, z_ratio = view.way_back
            sampling = _GridSampling if needs_grid(view) else _LineSampling
            self.inward, self.outward = (
                sampling(view.source_pixels, view.shrunk_size),
                sampling(pixels, view.camera.size),
            )
            self.z_ratio = torch.from_numpy(np.nan_to_num(z_ratio, nan=1))
        # Runtimes differ in how far resampling spreads a NaN, so the unseen pixels are worked out here.
        unseen = np.isnan(view.depth_m_from_q(np.ones(view.camera.size[::-1], np.float32) + route.blank))
        self.unseen = torch.from_numpy(np.where(unseen, np.nan, 0)).float() if unseen.any() else None

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """(1, H, W, 3 or 1) uint8 -> those of (1, H, W) metres and uncertainty, and (1,) familiar, in `names`."""
        pixels = shrunk_frame(image.float(), self.view.shrunk_size)
        if not self.is_resize:
            pixels = self.inward(pixels)
        pixels = torch.cat([pixels] * 3, dim=1) if image.shape[3] == 1 else pixels
        *maps, is_familiar = self.module(pixels.permute(0, 2, 3, 1), self.extent, self.regions)
        maps = [bilinear(one, pixels.shape[-2:]) for one in maps]
        if not self.is_resize:
            maps = [self.outward(one) for one in maps]
        q, *others = maps
        q = q if self.is_resize else q / self.z_ratio
        q, *others = (enlarged_map(one, self.view.lens.camera.size) for one in (q, *others))
        # Quantisers stop at a NaN, or round it away. They leave Div and Sub alone, so nothing else comes from here on.
        focal = torch.tensor(self.view.camera.relative_focal, dtype=torch.float32)
        results = [focal / q if self.is_metric else q / focal, *others]
        if self.unseen is not None:
            results = [one - self.unseen for one in results]
        if "familiar" not in self.names:
            return tuple(results)
        withheld = torch.zeros(1) / (is_familiar | self.allow_unfamiliar).float()
        return *(one - withheld for one in results), is_familiar
