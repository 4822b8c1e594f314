"""The recipes, and how a config file and options are laid over them."""

import math
from pathlib import Path
from typing import Any

from fusedepth.dataset.augment import AugmentConfig
from fusedepth.errors import UserError
from fusedepth.files import read_toml
from fusedepth.model.file import read_info
from fusedepth.model.loading import locate_model
from fusedepth.network.backbones import is_vit
from fusedepth.network.config import NetworkConfig
from fusedepth.training.config import Config, LossConfig, Phase
from fusedepth.training.request import flattened

# Training through the encoder, for one that is not a pretrained ViT.
TUNED = Config(network=NetworkConfig(uncertainty=True), loss=LossConfig(thin_weight=6))
FROZEN = Config(
    network=NetworkConfig(
        frozen=True,
        uncertainty=True,
        fused_widths=(16, 32, 64, 64, 64),
        decoder_widths=(16, 32, 48, 48),
    ),
    loss=LossConfig(appearance=0, smoothness=0, too_far=2, far_too_far=3, edges=1, thin_weight=8),
    augment=AugmentConfig(recolour=0.5, brightness=(0.45, 1.7), max_zoom=1.4),
    phases=(Phase(until=0.9, scales=3, zoom=True), Phase(scales=3)),
    learning_rate=2e-3,
    muon=True,
    weight_decay=0.2,
)

PRESETS = {
    "best": FROZEN.changed({"network": {"encoder": "vit_base_patch14_dinov2.lvd142m"}, "tokens": 1400}),
    "accurate": FROZEN,
    "fast": Config(
        network=NetworkConfig(
            encoder="mobilenetv3_large_100.ra_in1k",
            fused_widths=(8, 16, 32, 64, 96),
            decoder_widths=(8, 16, 32, 64),
            refinement_widths=(8,),
            uncertainty=True,
        ),
        loss=FROZEN.loss.model_copy(update={"thin_weight": 6.0}),
        augment=AugmentConfig(brightness=(0.4, 2.0)),
        learning_rate=2e-3,
        muon=True,
        weight_decay=0.1,
        taught=True,
    ),
    "paper": Config(
        network=NetworkConfig(
            encoder="vgg14",
            fused_widths=(32, 64, 128, 256, 256, 256, 256),
            decoder_widths=(32, 64, 128, 256, 256, 512),
            refinement_widths=(32, 32, 16),
            activation="elu",
            right_view=True,
        ),
        loss=LossConfig(appearance_scales=4, left_right=1.0, occlusion=0.01, hints=0.0, edges=0.0, mask_unseen=False),
        augment=AugmentConfig(
            recolour=0.5, brightness=(0.5, 2.0), channel_gain=(0.8, 1.2), recolour_targets=True, max_zoom=1.0
        ),
        phases=(Phase(until=5 / 7), Phase(until=6 / 7, scales=2), Phase(scales=2, regularise=False)),
        pretrained=False,
        size=(1024, 384),
        max_disparity=0.3,
        epochs=70,
        batch_size=8,
        learning_rate=1e-4,
        weight_decay=0.0,
        max_gradient_norm=0.0,
        schedule="halving",
        holdout=0.0,
        thin=False,
        cache_gb=160.0,
        post_process=True,
    ),
}

# A ViT learns little from an afternoon's footage alone.
SCRATCH_ENCODER = "resnet18"
# Settings that only training through the encoder has.
TUNING_KEYS = {"encoder_rate", "frozen_blocks"}
WARPING_KEYS = {"loss.appearance", "loss.appearance_scales", "loss.left_right", "loss.mask_unseen"}
MIN_TAUGHT_MINUTES, MIN_TAUGHT_STEPS, MIN_TAUGHT_EPOCHS = 8, 2000, 20
FINE_TUNING_RATE = 0.3  # of the preset's


def build_config(preset: str, file: Path | None, options: dict[str, Any]) -> tuple[Config, tuple[str, ...]]:
    """The preset, then the file, then the options. Also the keys that those two state."""
    if preset not in PRESETS:
        raise UserError(f"--preset must be one of {', '.join(PRESETS)}, not {preset!r}.")
    layers = [(read_toml(file), str(file))] if file else []
    layers.append((options, "options"))
    stated = {key: value for changes, _ in layers for key, value in flattened(changes).items()}
    config = _recipe(PRESETS[preset], stated)
    for changes, source in layers:
        config = config.changed(changes, source)

    if config.encoder_weights and (config.init or not config.pretrained):
        raise UserError("--encoder-weights applies only to a pretrained encoder, and not with --init.")
    if config.init and (options.get("network") or "pretrained" in options):
        raise UserError("--init takes its network from the model, so it cannot be combined with network options.")
    # These runs are meant to be quick or to need no download, and a teacher of their own would be neither.
    is_brief = (config.minutes or math.inf) < MIN_TAUGHT_MINUTES or (config.steps or math.inf) < MIN_TAUGHT_STEPS
    is_brief |= (config.epochs or math.inf) < MIN_TAUGHT_EPOCHS
    if "taught" not in stated and (is_brief or config.init or config.encoder_weights or not config.pretrained):
        config = config.changed({"taught": False})
    if config.init and "learning_rate" not in stated:
        config = config.changed({"learning_rate": FINE_TUNING_RATE * config.learning_rate})
    return config, tuple(sorted(stated))


def for_one_camera(config: Config, stated: tuple[str, ...]) -> Config:
    """Motion's hints are noisier than stereo's, and a pull that favours the near side turns noise into a bias."""
    even = {"too_far": 1.0, "far_too_far": 0.0}
    return config.changed({"loss": {key: value for key, value in even.items() if f"loss.{key}" not in stated}})


def _asks_for_warping(stated: dict[str, Any]) -> bool:
    return bool(WARPING_KEYS & stated.keys()) or stated.get("loss.hints") == 0


def _recipe(preset: Config, stated: dict[str, Any]) -> Config:
    """The preset, or the recipe that suits the network which the user has asked for in its place."""
    if not preset.network.frozen and not preset.loss.warps and _asks_for_warping(stated):
        preset = preset.model_copy(update={"loss": TUNED.loss, "taught": stated.get("loss.hints") != 0})
    if isinstance(init := stated.get("init"), str):
        network = read_info(locate_model(init)).network
        base = preset if preset.network.frozen == network.frozen else FROZEN if network.frozen else TUNED
        return base if not network.frozen else base.changed({"network": network.model_dump(exclude={"uncertainty"})})
    if not preset.network.frozen or stated.get("network.frozen") is True:
        return preset
    if stated.get("pretrained") is False:
        return TUNED.changed({"network": {"encoder": SCRATCH_ENCODER}})
    encoder = str(stated.get("network.encoder", preset.network.encoder))
    is_tuned = "network.frozen" in stated or TUNING_KEYS & stated.keys() or _asks_for_warping(stated)
    return (
        TUNED.changed({"network": {"encoder": preset.network.encoder}}) if is_tuned or not is_vit(encoder) else preset
    )
