"""A request's recordings, inspected and found fit to train on."""

from dataclasses import dataclass

import numpy as np

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Rig
from fusedepth.geometry.whole_picture import whole_picture
from fusedepth.inspection import inspect_source
from fusedepth.inspection.footage import Footage, raise_faults
from fusedepth.inspection.moving import MovingFootage
from fusedepth.inspection.summary import figures, summary_text
from fusedepth.progress import say
from fusedepth.recordings.source import Source
from fusedepth.training.config import Config
from fusedepth.training.request import Request

TRACKED_A_MINUTE, TRACKED = 200, (300, 5000)  # one camera's frames


@dataclass(frozen=True)
class Recordings:
    training: list[Footage]
    """The largest first: it decides the network's shape, and is the model's first camera."""
    validation: list[Footage]

    def rigs(self, config: Config) -> list[Rig]:
        everything = self.training + self.validation
        return [whole_picture(one.rectification) if config.whole_picture else one.rig for one in everything]


def checked_recordings(request: Request) -> Recordings:
    tracked = np.clip((request.config.minutes or np.inf) * TRACKED_A_MINUTE, *TRACKED)
    training = sorted(inspect_source(request.source, tracked), key=lambda one: -len(one.recording.pairs))
    validation = inspect_source(_validation_source(request, training[0])) if request.validation else []
    footage = training + validation
    raise_faults(footage)
    say(summary_text(footage, request.config.whole_picture))
    if len({one.is_metric for one in footage}) > 1:
        unscaled = next(one.recording for one in footage if not one.is_metric)
        name, lack = unscaled.name, "has no source of scale" if unscaled.is_one_camera else "has no calibration"
        raise UserError(f"{name}: {lack}, but other recordings have metres. Give it one, or leave it out.")
    if not request.config.loss.hints and (clips := [one for one in footage if one.recording.is_one_camera]):
        raise UserError(
            f"{clips[0].recording.name}: is one camera's, and this recipe learns only by warping stereo pairs. "
            "Choose another --preset."
        )
    trained_on = {path.resolve() for one in training for path in one.recording.files} if validation else set()
    if shared := [path for one in validation for path in one.recording.files if path.resolve() in trained_on]:
        raise UserError(f"{shared[0]}: is in the training footage too. Give --validation footage of its own.")
    return Recordings(training, validation)


def _validation_source(request: Request, trained: Footage) -> Source:
    """The same rig's footage, unless a manifest describes it."""
    assert request.validation is not None
    if request.validation.suffix.lower() == ".toml":
        return Source(data=request.validation)
    source = request.source
    changes: dict[str, object] = dict.fromkeys(("right", "list", "time_offset", "poses", "speed"))
    if isinstance(trained, MovingFootage):
        if not (trained.recording.calibration or source.fov or source.is_manifest):
            changes["focal"] = trained.rig.left.fx  # a short clip may not show its lens
        if source.poses and not source.poses.exists():  # a bag's topic
            changes |= {"poses": source.poses, "time_offset": source.time_offset}
        elif (source.poses or source.speed) and not source.height:
            changes["height"] = figures(trained).height_m
            if changes["height"] is None:
                raise UserError(
                    f"{request.validation}: needs poses or speeds of its own. Name it and them in a manifest, and give "
                    "that to --validation."
                )
    return source.model_copy(update={"data": request.validation} | changes)
