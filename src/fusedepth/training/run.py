"""A run that is ready for the loop: a new one, or one that goes on from its checkpoint."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from fusedepth.dataset.batches import Batch, Loader, PairLoader, Share
from fusedepth.dataset.features import CropLoader, ViewEncoder
from fusedepth.errors import UserError
from fusedepth.hardware import describe
from fusedepth.inspection.picture import save_check_picture
from fusedepth.model.file import read_model
from fusedepth.model.info import ModelInfo
from fusedepth.model.loading import locate_model
from fusedepth.network.depth_network import DepthNetwork
from fusedepth.network.pretrained import encoder_weights_file
from fusedepth.network.vit import FrozenViT
from fusedepth.progress import say, warn
from fusedepth.training.config import Config
from fusedepth.training.footage import checked_recordings
from fusedepth.training.learner import Learner
from fusedepth.training.losses import total_loss
from fusedepth.training.material import Amounts, Material, gather
from fusedepth.training.plan import choose_size, make_plan
from fusedepth.training.presets import for_one_camera
from fusedepth.training.request import Request
from fusedepth.training.run_folder import FIX, Checkpoint, RunFolder
from fusedepth.training.schedule import end_of
from fusedepth.training.state import Inputs, RunState
from fusedepth.training.team import Team
from fusedepth.training.trained_camera import trained_camera
from fusedepth.training.validation import Validator


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    state: RunState
    info: ModelInfo
    material: Material
    learner: Learner
    loader: Loader
    validator: Validator
    team: Team
    started_s: float
    """On the monotonic clock: when the command would have begun, had it never been interrupted."""

    def save_checkpoint(self) -> None:
        self.state.elapsed_s = time.monotonic() - self.started_s
        self.folder.save_checkpoint(self.learner.state(), self.state)


def new_run(request: Request, folder: RunFolder, team: Team, started_s: float) -> Run:
    config, recordings = request.config, checked_recordings(request)
    if recordings.training[0].recording.is_one_camera:
        config = for_one_camera(config, request.stated)
    if config.teacher and locate_model(config.teacher).resolve() == folder.model.resolve():
        raise UserError(f"{folder.path}: this run would replace its own teacher. Choose another --out.")
    network, parent = _starting_network(config, folder)
    if parent and parent.cameras[0].mask_png and not recordings.training[0].masks:
        warn(f"{config.init} was trained with a mask. If the same things are in view, pass --mask again.")
    frame, encoder = recordings.rigs(config)[0].left.size, _view_encoder(network, config, team)
    size = team.from_leader(lambda: choose_size(config, frame, parent, team.device, encoder))

    take_in = partial(gather, recordings, config, size, team.device, encoder)
    material = team.after_leader(
        lambda: take_in(Amounts.at_most(config), end_of(config, started_s)), lambda done: done.amounts, take_in
    )
    plan = team.from_leader(lambda: make_plan(config, network, material, team))
    reference_m = material.parts[0].scene.rig.baseline_m
    # A fine-tuned network keeps its own predictions, within a range that now covers the new footage.
    start_q = network.start_q if parent else plan.start_disparity / reference_m
    network.set_range(start_q, max(plan.max_disparity / reference_m, float(network.max_q) if parent else 0))

    inputs = Inputs.of(recordings.training, material.parts)
    earlier = parent.sequences if parent else []
    state = RunState(request=request, plan=plan, amounts=material.amounts, inputs=inputs, earlier_sequences=earlier)
    run = _assembled(network, encoder, state, material, folder, team, started_s)
    team.from_leader(lambda: folder.start(state))
    team.from_leader(lambda: save_check_picture(folder.check_picture, recordings.training))
    return run


def resumed_run(checkpoint: Checkpoint, folder: RunFolder, team: Team, started_s: float) -> Run:
    state = checkpoint.state

    recordings = checked_recordings(state.request)
    _refuse_changes(state, folder, Inputs.of(recordings.training))  # before the footage is read
    network = DepthNetwork(state.plan.network)
    network.load_state_dict({name: checkpoint.tensors[f"network/{name}"] for name in network.state_dict()})
    encoder = _view_encoder(network, state.plan, team)
    material = gather(recordings, state.plan, state.plan.size, team.device, encoder, state.amounts)
    _refuse_changes(state, folder, Inputs.of(recordings.training, material.parts))

    say(f"Resuming from step {state.step}.")
    run = _assembled(network, encoder, state, material, folder, team, started_s - state.elapsed_s)
    run.learner.restore_optimizer(checkpoint.tensors)
    return run


def finished_run(request: Request, folder: RunFolder) -> RunState | None:
    """The state of the run in `folder`, if it has done what `request` asks."""
    state = folder.read_checkpoint().state if folder.checkpoint.exists() and folder.model.exists() else None
    if not state or state.progress < 1 or request.differences(state.request, state.plan):
        return None
    _refuse_changes(state, folder, Inputs.of(checked_recordings(request).training))
    return state


def _refuse_changes(state: RunState, folder: RunFolder, inputs: Inputs) -> None:
    if changed := inputs.differences(state.inputs):
        raise UserError(f"{folder.path}: its run began before the {' and the '.join(changed)} changed. {FIX}")


def _starting_network(config: Config, folder: RunFolder) -> tuple[DepthNetwork, ModelInfo | None]:
    if not config.init:
        weights = encoder_weights_file(config.network.encoder, config.encoder_weights) if config.pretrained else None
        network = DepthNetwork(config.network, weights)
        network.try_out()
        return network, None
    path = locate_model(config.init)
    if path.resolve() == folder.model.resolve():
        raise UserError(
            f"{folder.path}: fine-tuning would replace the model that it starts from. Choose another --out."
        )
    network, parent = read_model(path)
    if config.loss.left_right and not network.config.right_view:
        raise UserError(f"{path}: does not predict the right view, which this recipe needs. Choose another --preset.")
    network.familiarity = None  # the new footage gets a summary of its own
    if config.network.uncertainty:
        network.add_uncertainty()
    return network, parent


def _view_encoder(network: DepthNetwork, config: Config, team: Team) -> ViewEncoder | None:
    return (
        ViewEncoder(network.encoder, team.device, config.precision) if isinstance(network.encoder, FrozenViT) else None
    )


def _assembled(
    network: DepthNetwork,
    encoder: ViewEncoder | None,
    state: RunState,
    material: Material,
    folder: RunFolder,
    team: Team,
    started_s: float,
) -> Run:
    plan, share = state.plan, Share(state.plan.seed, state.plan.batch_size, team.rank, team.size)
    loss = partial(total_loss, config=plan.loss, reference_m=material.parts[0].scene.rig.baseline_m)
    loader: Loader = PairLoader(material.training, plan.augment, share, team.device, views=1 + plan.loss.warps)
    judged: Callable[[], Iterable[Batch]] = PairLoader(
        material.validation, plan.augment, share, team.device
    ).plain_batches
    learnt_from = f"{len(material.training.pairs)} pairs"
    if encoder and material.views is not None:
        loader = CropLoader(material.views, plan.augment, share, team.device)
        judged = partial(iter, encoder.each(material.validation) if team.leads else [])
        learnt_from = f"{len(material.views)} views of {min(len(material.views), len(material.training.pairs))} pairs"
    validator = Validator(material.validation.pairs, judged, material.is_held_out)

    held_out = len(material.validation.pairs) if material.is_held_out else "none"
    length = f"{plan.steps} steps" if plan.steps else f"{plan.minutes:g} minutes"
    say(
        f"Training {plan.network.encoder} at {plan.size[0]}x{plan.size[1]} on {learnt_from} "
        f"({held_out} held out), {length}, batch {plan.batch_size}, on {team.size} x {describe(team.device)}."
    )
    learner = Learner(network, plan, loss, team)
    return Run(folder, state, _description(state, material), material, learner, loader, validator, team, started_s)


def _description(state: RunState, material: Material) -> ModelInfo:
    plan, pairs = state.plan, material.training.pairs[: material.amounts.views]
    used = {pair.part.key for pair in pairs}
    cameras = (
        trained_camera(one.footage, one.scene.rig, one.scene.valid[0]) for one in material.parts if one.key in used
    )
    return ModelInfo(
        network=plan.network,
        cameras=list(dict.fromkeys(cameras)),
        is_metric=material.parts[0].footage.is_metric,
        sequences=sorted({*(pair.sequence for pair in pairs), *state.earlier_sequences}),
        has_uncertainty=plan.network.uncertainty and bool(plan.loss.hints) and material.is_held_out,
        post_process=plan.post_process,
        max_zoom=plan.augment.max_zoom if plan.network.frozen or any(phase.zoom for phase in plan.phases) else 1.0,
        # A model gets shared, and the paths on this machine are nobody else's business.
        training=plan.model_dump(exclude={"init", "encoder_weights", "teacher"}),
    )
