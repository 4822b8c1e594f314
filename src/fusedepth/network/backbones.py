"""Building an encoder by its name."""

import logging
from typing import Any

from fusedepth.errors import UserError
from fusedepth.network.config import NetworkConfig
from fusedepth.network.encoders import VGG14, ConvEncoder, Encoder
from fusedepth.network.vit import FrozenViT, TunedViT

ENCODER_ERRORS = (RuntimeError, ValueError, TypeError, AttributeError, KeyError, AssertionError)
"""What timm's networks raise when they are used in a way that they do not support."""


def is_vit(name: str) -> bool:
    if name == "vgg14":
        return False
    import timm  # takes seconds, which the paper's network need not wait

    return timm.is_model(name) and timm.models.is_model_in_modules(name, ["vision_transformer", "deit", "eva"])


def build_encoder(config: NetworkConfig, weights_file: str | None = None) -> Encoder:
    """With random weights, unless a safetensors file of timm's is given."""
    name = config.encoder
    if config.frozen and not is_vit(name):
        raise UserError(f"network.frozen needs a plain ViT as the encoder, and '{name}' is none.")
    if name == "vgg14":
        return VGG14()

    import timm

    if not timm.is_model(name):
        raise UserError(f"Unknown encoder '{name}'. Use 'vgg14' or a name from timm.list_models().")
    start: dict[str, Any] = (
        {"pretrained": True, "pretrained_cfg_overlay": {"file": weights_file}} if weights_file else {}
    )
    logger = logging.getLogger("timm.models")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it warns that the classifier goes unused
    try:
        if is_vit(name):
            backbone = timm.create_model(name, num_classes=0, dynamic_img_size=True, **start)
            return (FrozenViT if config.frozen else TunedViT)(backbone, config)
        return ConvEncoder(timm.create_model(name, features_only=True, **start))
    except ENCODER_ERRORS as error:
        source = f" with the weights in {weights_file}" if weights_file else ""
        raise UserError(f"Cannot use the encoder '{name}'{source}: {str(error)[:200]}") from None
    finally:
        logger.setLevel(level)
