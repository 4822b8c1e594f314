"""An option that would have no effect is refused, never ignored."""

from fusedepth.errors import UserError
from fusedepth.recordings.bags import BagTrack
from fusedepth.recordings.recording import Recording
from fusedepth.recordings.source import Source
from fusedepth.recordings.tracks import ImageTrack, StreamTrack

ONE_CAMERA_OPTIONS = ("poses", "speed", "height", "fov", "fps")


def refuse_clashing_options(source: Source) -> None:
    for names in (("fov", "focal"), ("topic", "topics"), ("one_camera", "baseline")):
        if all(getattr(source, name) for name in names):
            raise UserError(f"{source.data}: give either {' or '.join(map(_option, names))}, not both.")


def refuse_unused_options(source: Source, recording: Recording, is_one_camera: bool) -> None:
    if not is_one_camera and (given := [name for name in ONE_CAMERA_OPTIONS if getattr(source, name)]):
        cause = "--baseline and --swap mean" if recording.layout and (source.baseline or source.swap) else "this is"
        raise UserError(
            f"{recording.name}: {_option(given[0])} applies to one camera, but {cause} stereo footage. "
            "Leave it out, or use the left view alone with --one-camera."
        )
    is_bag = isinstance(recording.left, BagTrack)
    applies = {
        "list": isinstance(recording.left, ImageTrack) and source.right is None and source.data.is_dir(),
        "layout": recording.right is None,
        "topics": is_bag,
        "topic": is_bag,
        "fps": not is_bag,
        "time_offset": is_one_camera or isinstance(recording.right, StreamTrack),
    }
    for name, is_used in applies.items():
        if getattr(source, name) is not None and not is_used:
            raise UserError(f"{source.data}: {_option(name)} does not apply to this kind of recording.")


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"
