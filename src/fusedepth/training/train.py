"""A whole run: check the footage, cache it, train, and report."""

import time
from pathlib import Path

import torch

from fusedepth.dataset.batches import Loader
from fusedepth.dataset.cache import cache_footage
from fusedepth.dataset.dataset import Dataset, split_dataset
from fusedepth.errors import UserError
from fusedepth.hardware import describe
from fusedepth.inspection.footage import Footage, inspect_source, raise_faults
from fusedepth.inspection.picture import check_picture
from fusedepth.inspection.summary import summary_text
from fusedepth.media.images import write_image
from fusedepth.model.file import read_model
from fusedepth.model.info import ModelInfo
from fusedepth.model.loading import locate_model
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.pretrained import encoder_weights_file
from fusedepth.progress import reporting_to, say, say_some, warn
from fusedepth.recordings.source import Source
from fusedepth.training import plan
from fusedepth.training.config import Config
from fusedepth.training.learner import Learner
from fusedepth.training.loop import Run, train_loop
from fusedepth.training.run_folder import Request, RunFolder, RunState
from fusedepth.training.run_report import write_run_report
from fusedepth.training.team import Team, join_team
from fusedepth.training.trained_camera import trained_camera


def train(
    source: Source,
    config: Config,
    out: Path,
    *,
    overwrite: bool = False,
    device: str | None = None,
    started_s: float | None = None,
) -> RunState:
    """Train into `out`, or resume the run there. `started_s` is when the command began, by `time.monotonic`."""
    started_s = started_s or time.monotonic()
    folder = RunFolder(out)
    with join_team(device) as team, reporting_to(None if team.leads else lambda _: None):
        try:
            run = prepare_run(
                Request(source=source.relative_to(Path.cwd()), config=config),
                folder,
                team,
                overwrite,
                started_s,
            )
            train_loop(run)
            if team.leads:
                write_run_report(run)
                run.save_checkpoint()
                say(f"Saved {folder.model} (step {run.state.saved_step}) and {folder.report}.")
        except torch.OutOfMemoryError:
            raise UserError("Out of GPU memory. Lower --batch-size or --size, and pass --overwrite.") from None
        finally:
            folder.unlock()
    return run.state


def prepare_run(request: Request, folder: RunFolder, team: Team, overwrite: bool, started_s: float) -> Run:
    tensors, state = team.from_leader(lambda: folder.resumable(request, overwrite)) or ({}, None)
    footage = checked_footage(request.source)
    config = state.config if state and tensors else request.config
    if config.init and not tensors and locate_model(config.init).resolve() == folder.model.resolve():
        raise UserError(
            f"{folder.path}: fine-tuning would replace the model that it starts from. Choose another --out."
        )
    torch.manual_seed(config.seed)
    network, parent = starting_network(config, is_resumed=bool(tensors))
    if parent and parent.cameras[0].mask_png and not footage[0].masks:
        warn(f"{config.init} was trained with a mask. If the same things are in view, pass --mask again.")
    config = plan.fit_to_network(config, network, parent, footage[0].rig.left.size)
    config = state.config if state else team.from_leader(lambda: plan.fit_to_footage(config, footage, team.device))

    dataset = cached_dataset(footage, config)
    split = split_dataset(dataset, config.holdout)
    config = team.from_leader(lambda: plan.fit_length(config, len(split.training), team.device, team.size))
    assert config.size and config.start_disparity and config.max_disparity
    reference_m = footage[0].rig.baseline_m
    # A fine-tuned network keeps its own predictions, within a range that now covers the new footage.
    start_q = network.start_q if parent else config.start_disparity / reference_m
    network.set_range(start_q, max(config.max_disparity / reference_m, float(network.max_q) if parent else 0))
    learner = Learner(network, config, reference_m, team)
    if tensors and state:
        learner.restore(tensors)
        say(f"Resuming from step {state.step}.")
    else:
        state = RunState(request=request, config=config, earlier_sequences=parent.sequences if parent else [])

    def open_folder() -> None:
        folder.lock()
        if not tensors:
            folder.start(state)
            write_image(folder.check_picture, check_picture(footage))

    team.from_leader(open_folder)
    held_out = f"{len(split.validation)} held out" if split.is_held_out else "none held out"
    length = f"{config.steps} steps" if config.steps else f"{config.minutes:g} minutes"
    say(
        f"Training {config.network.encoder} at {config.size[0]}x{config.size[1]} on {len(split.training)} pairs "
        f"({held_out}), {length}, batch {config.batch_size}, on {team.size} x {describe(team.device)}."
    )
    info = describe_model(config, dataset, state.earlier_sequences)
    return Run(folder, state, info, learner, Loader(dataset, team.device), split, team, started_s - state.elapsed_s)


def checked_footage(source: Source) -> list[Footage]:
    """Largest recording first: it decides the network's shape, and is the model's first camera."""
    footage = sorted(inspect_source(source), key=lambda one: -len(one.recording.pairs))
    raise_faults(footage)
    say(summary_text(footage))
    if len({one.is_metric for one in footage}) > 1:
        name = next(one.recording.name for one in footage if not one.is_metric)
        raise UserError(f"{name}: has no calibration, but other recordings do. Give it one, or leave it out.")
    return footage


def cached_dataset(footage: list[Footage], config: Config) -> Dataset:
    assert config.size is not None
    rigs = plan.network_rigs(footage, config.size)
    parts = cache_footage(footage, rigs, config.thin, config.cache_gb, plan.max_pairs(config))
    unpaired = [message for one in footage for message in one.recording.skipped]
    unreadable = [message for part in parts for message in part.index.unreadable]
    say_some([f"Skipped {message}" for message in unreadable + unpaired], most=100)
    paired, tried = sum(len(one.recording.pairs) for one in footage), sum(part.index.tried for part in parts)
    bad = len(unpaired) + round(len(unreadable) * paired / tried)
    if bad > (paired + len(unpaired)) / 2:
        raise UserError(
            f"{footage[0].recording.name}: more than half of the frames ({bad} of {paired + len(unpaired)}) are "
            "missing or unreadable. Check the paths, and that the copy is complete."
        )
    dataset = Dataset(parts)
    if tried < paired:
        say(f"Sampled {tried} of {paired} pairs evenly, to fit --cache-gb and --minutes.")
    if repeats := tried - len(unreadable) - len(dataset):
        say(f"Left out {repeats} near-identical pairs.")
    return dataset


def starting_network(config: Config, is_resumed: bool) -> tuple[DepthNetwork, ModelInfo | None]:
    if config.init and not is_resumed:
        return read_model(locate_model(config.init))
    needs_weights = config.pretrained and not is_resumed
    weights = encoder_weights_file(config.network.encoder, config.encoder_weights) if needs_weights else None
    return DepthNetwork(config.network, weights), None


def describe_model(config: Config, dataset: Dataset, earlier_sequences: list[str]) -> ModelInfo:
    return ModelInfo(
        network=config.network,
        post_process=config.post_process,
        max_zoom=config.augment.max_zoom if any(phase.zoom for phase in config.phases) else 1.0,
        # A model gets shared, and the paths on this machine are nobody else's business.
        training=config.model_dump(mode="json", exclude={"init", "encoder_weights"}),
        cameras=list(dict.fromkeys(trained_camera(part.footage, part.rig, part.valid[0]) for part in dataset.parts)),
        is_metric=dataset.parts[0].footage.is_metric,
        sequences=sorted({*dataset.sequences, *earlier_sequences}),
    )
