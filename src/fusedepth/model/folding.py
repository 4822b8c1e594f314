"""Working out once what is the same for every frame, which saves a quarter of a small network's time."""

from copy import deepcopy
from functools import lru_cache
from itertools import pairwise

import torch
from torch import Tensor, nn

from fusedepth.network.coordconv import CoordConv, coordinates_from_extent
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.encoders import Encoder

KEPT_BATCHES = 2


@torch.no_grad()
def with_norms_folded(encoder: Encoder) -> Encoder:
    """A copy with batch norm inside its convolutions that gives the same features, or else `encoder` itself."""
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in encoder.modules()):
        return encoder
    folded = deepcopy(encoder.eval())
    for parent in list(folded.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if type(conv) is nn.Conv2d and isinstance(norm, nn.BatchNorm2d) and conv.out_channels == norm.num_features:
                setattr(parent, conv_name, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, getattr(norm, "act", nn.Identity()))  # timm's norms hold one
    # Layers that are listed in turn need not run in turn, and any timm network may be the encoder.
    image = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    agrees = all((new - old).norm() <= 1e-3 * old.norm() for new, old in zip(folded(image), encoder(image)))
    return folded if agrees else encoder


def remember_positions(network: DepthNetwork) -> None:
    """The coordinates and their convolutions depend only on the camera. For inference on the CPU."""

    @lru_cache(KEPT_BATCHES * len(network.fusion))
    def known(extents: tuple, height: int, width: int) -> Tensor:
        return coordinates_from_extent(torch.tensor(extents), height, width)

    def coordinates_for(extent: Tensor, height: int, width: int) -> Tensor:
        if torch.compiler.is_exporting():
            return coordinates_from_extent(extent, height, width)
        return known(tuple(map(tuple, extent.tolist())), height, width)

    network.coordinates_for = coordinates_for
    for layer in network.modules():
        if isinstance(layer, CoordConv) and layer.position:
            vars(layer.position)["forward"] = lru_cache(KEPT_BATCHES)(layer.position.forward)  # by identity
