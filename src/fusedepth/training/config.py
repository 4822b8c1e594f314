"""The settings that a user can ask for. A preset is one value of `Config`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from fusedepth.dataset.augment import AugmentConfig
from fusedepth.errors import UserError, describe_invalid
from fusedepth.network.config import NetworkConfig
from fusedepth.settings import Count, Positive, Settings, Share, Weight

Side = Annotated[int, Field(ge=32, le=4096)]


class LossConfig(Settings):
    appearance: Weight = 1.0
    """The difference between a view and the other one warped onto it."""
    appearance_scales: Annotated[int, Field(ge=1, le=4)] = 1
    """How many of the finest scales compare images. Hints act on every active scale."""
    smoothness: Weight = 0.1
    """The pull towards flat depth where the picture has no edge."""
    left_right: Weight = 0.0
    """The gap between the two views' maps. It needs `network.right_view`."""
    occlusion: Weight = 0.0
    """DVSO's pull towards the far distance."""
    hints: Weight = 0.5
    """The pull towards the hints."""
    too_far: Positive = 1.6
    """How many times as hard the hints pull on a depth that is too far as on one that is too near."""
    far_too_far: Weight = 0.0
    """A further pull on depth that is too far, which grows with the square of the error up to a factor of e."""
    edges: Weight = 2.0
    """The pull of depth's gradients towards the hints', which sharpens outlines."""
    thin_weight: Annotated[float, Field(ge=1, le=15)] = 1.0
    """How many times as much the hints on poles and other thin things count."""
    mask_unseen: bool = True
    """Leave pixels that the other camera cannot see out of the appearance term."""

    @property
    def warps(self) -> bool:
        return bool(self.appearance or self.left_right)


class Phase(Settings):
    until: Share = 1.0
    """The share of the run at which this phase ends."""
    scales: Annotated[int, Field(ge=1, le=4)] = 4
    """How many of the finest scales are trained."""
    regularise: bool = True
    """Whether the smoothness and occlusion terms are on."""
    zoom: bool = False
    """Whether pictures are zoomed and cropped, or whole."""


class Config(Settings):
    """Fields left as None are chosen from the footage and the machine when a run starts: see `Plan`."""

    network: NetworkConfig = NetworkConfig()
    loss: LossConfig = LossConfig()
    augment: AugmentConfig = AugmentConfig()
    phases: Annotated[tuple[Phase, ...], Field(min_length=1)] = (Phase(until=0.8, zoom=True), Phase())

    pretrained: bool = True
    """Start the encoder from its published weights, rather than random ones."""
    encoder_weights: str | None = None
    """A local safetensors file to take the encoder's weights from, instead of the hub."""
    init: str | None = None
    """A model to fine-tune. Its network replaces `network`."""
    teacher: str | None = None
    """A model whose depth fills in the hints."""
    taught: bool = False
    """With no `teacher`, train one first."""

    size: tuple[Side, Side] | None = None
    """The network's width and height."""
    whole_picture: bool = True
    """Widen a raw camera's undistorted view until it holds the whole frame, or 124 degrees of it."""
    tokens: Annotated[int, Field(ge=16, le=16_384)] = 736
    """With a frozen encoder and no `size`, about how many tokens a frame gets. A run short of time takes fewer."""
    views: Count | None = None
    """How many augmented views a frozen encoder is run on, at most."""
    max_disparity: Positive | None = None
    """The largest disparity that the network can give, as a fraction of the width."""
    start_disparity: Positive | None = None
    """What the untrained network gives, in the same unit."""

    steps: Count | None = None
    """The run's length. Give at most one of this, `epochs` and `minutes`."""
    epochs: Positive | None = None
    """Passes over the training pairs."""
    minutes: Positive | None = None
    """For the whole command."""
    batch_size: Count | None = None
    """Pairs a step on each device; with a frozen encoder, crops."""
    learning_rate: Positive = 1e-3
    """At the schedule's peak."""
    encoder_rate: Weight | None = None
    """A pretrained encoder's share of the learning rate. It follows the kind of encoder."""
    frozen_blocks: Annotated[int, Field(ge=0)] | None = None
    """How many of a pretrained ViT's first blocks stay as they are, which saves their backward pass."""
    muon: bool = False
    """Update the decoder's matrices with Muon. Everything else takes AdamW."""
    weight_decay: Weight = 0.01
    """Decoupled from the gradient, and only on matrices."""
    max_gradient_norm: Weight = 2.0
    """Longer gradients are scaled down to it. 0 turns that off."""
    schedule: Literal["linear", "halving"] = "linear"
    """Warm up, hold and fall to zero; or the paper's halving at 60% and 80%."""

    holdout: Annotated[float, Field(ge=0, le=0.5)] = 0.05
    """The share of the footage kept back to pick the model. With 0, the last weights are saved."""
    thin: bool = True
    """Drop frames that hardly differ from the one before."""
    cache_gb: Positive = 32.0
    """The most disk that decoded footage may take. Longer footage is sampled evenly."""
    post_process: bool = False
    """Whether the model blends in its prediction for the mirrored image by default."""

    seed: Annotated[int, Field(ge=0, lt=2**64)] = 0
    """Decides the first weights and the batches."""
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    """Of the network. "auto" takes bfloat16 where the hardware has it."""
    compile: bool | None = None
    """Use `torch.compile`, which takes minutes to start. By default, only long CUDA runs do."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(length is not None for length in (self.steps, self.epochs, self.minutes)) > 1:
            raise ValueError("give only one of steps, epochs and minutes")
        if self.loss.left_right and not self.network.right_view:
            raise ValueError("loss.left_right needs network.right_view")
        if self.network.frozen and (self.loss.warps or not self.loss.hints):
            raise ValueError("with network.frozen, only hints teach: loss.appearance must be 0, and loss.hints not")
        if not (self.loss.hints or self.loss.warps):
            raise ValueError("nothing teaches depth: loss.hints and loss.appearance are both 0")
        if (self.teacher or self.taught) and not self.loss.hints:
            raise ValueError("a teacher gives hints, but this recipe's loss.hints is 0")
        ends = [phase.until for phase in self.phases]
        if ends != sorted(ends) or ends[-1] != 1:
            raise ValueError("phases must be in order, and the last must end at 1")
        return self

    def changed(self, changes: dict[str, Any], source: str = "options") -> "Config":
        """A copy with nested `changes` applied and checked. `source` names them in the error."""
        values = self.model_dump()
        if changes.keys() & set(LENGTHS):
            values |= dict.fromkeys(LENGTHS)
        for key, value in changes.items():
            nested = isinstance(value, dict) and isinstance(values.get(key), dict)
            values[key] = values[key] | value if nested else value
        try:
            return Config.model_validate(values)
        except ValidationError as error:
            raise UserError(f"{source}: {describe_invalid(error)}.") from None


LENGTHS = ("steps", "epochs", "minutes")
