"""The network's shape. Model files hold it, so a new field's default must give the network as it was."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fusedepth.settings import Settings

Width = Annotated[int, Field(ge=4, le=2048)]


class NetworkConfig(Settings):
    encoder: Annotated[str, Field(pattern=r"^[\w.-]+$")] = "vit_small_patch14_dinov2.lvd142m"
    """"vgg14" (the paper's) or a timm name."""
    min_tokens: Annotated[int, Field(ge=1, le=4096)] = 256
    """A small image is enlarged to give a ViT about this many tokens."""
    frozen: bool = False
    """A ViT stays as it was pretrained, so training runs it once a view and takes many more steps."""
    fused_widths: tuple[Width, ...] = (16, 32, 64, 96, 128)
    """Channels of each fused level, from stride 2 down. The encoder must have as many levels."""
    decoder_widths: Annotated[tuple[Width, ...], Field(min_length=4)] = (16, 32, 48, 96)
    """Channels of the decoder, from stride 2 down: one level fewer than the encoder."""
    refinement_widths: Annotated[tuple[Width, ...], Field(min_length=1)] = (16,)
    """Hidden channels of each super-resolution branch."""
    activation: Literal["elu", "relu"] = "relu"
    """Of fusion, the decoder and refinement."""
    fusion: bool = True
    """Join each level with its two neighbours."""
    coordconv: bool = True
    """Tell the convolutions each cell's row, column and radius."""
    refinement: bool = True
    """Super-resolve each scale's map from the coarser one."""
    uncertainty: bool = False
    """Also say how far each pixel can be trusted."""
    right_view: bool = False
    """Also predict the right view's map from the left image, as the paper does."""

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        if len(self.fused_widths) != len(self.decoder_widths) + 1:
            raise ValueError("fused_widths needs one more entry than decoder_widths")
        return self
