"""Poses and speeds: finding them, reading them, and putting them on the frames' clock."""

from dataclasses import replace
from pathlib import Path

from fusedepth.calibration.finder import homes_of
from fusedepth.errors import UserError
from fusedepth.files import absolute, children
from fusedepth.recordings.bags import BagTrack, is_bag
from fusedepth.recordings.logs import topics
from fusedepth.recordings.logs.clocks import with_log
from fusedepth.recordings.logs.gpx import read_gpx
from fusedepth.recordings.logs.poses import read_poses
from fusedepth.recordings.logs.speeds import read_speeds
from fusedepth.recordings.recording import Recording
from fusedepth.recordings.source import Source
from fusedepth.recordings.tracks import ImageTrack


def with_travels(recordings: list[Recording], source: Source) -> list[Recording]:
    """For one camera's clips, in the order taken."""
    offset_s = source.time_offset or 0.0
    if source.poses and not source.poses.exists() and all(map(_bag_of, recordings)):
        recordings = [_with_topic(one, source.poses.as_posix(), offset_s) for one in recordings]
    elif source.poses:
        _refuse_gpx(source.poses)
        recordings = with_log(recordings, read_poses(source.poses), offset_s)
    if source.speed:
        read = read_gpx if source.speed.suffix.lower() == ".gpx" else read_speeds
        recordings = with_log(recordings, read(source.speed), offset_s)
    if not (source.poses or source.speed or source.height):
        recordings = [_with_own_poses(one, offset_s) for one in recordings]
    if source.time_offset is not None and not any(one.travels for one in recordings):
        raise UserError(f"{source.data}: --time-offset applies to one camera only with --poses or --speed.")
    return recordings


def _refuse_gpx(poses: Path) -> None:
    if poses.suffix.lower() == ".gpx" or is_bag(poses):
        raise UserError(f"{poses}: --poses takes a text file, or a topic of the footage's bag. Give GPX as --speed.")


def _bag_of(recording: Recording) -> Path | None:
    return recording.stored.path if isinstance(recording.stored, BagTrack) else None


def _with_topic(recording: Recording, name: str, offset_s: float) -> Recording:
    bag = _bag_of(recording)
    assert bag is not None
    return with_log([recording], topics.read_topic(bag, name), offset_s)[0]


def _with_own_poses(recording: Recording, offset_s: float) -> Recording:
    """Only ROS says that poses are in metres. What nobody asked for cannot stop the run."""
    bag = _bag_of(recording)
    if not (found := topics.metric_topics(bag) if bag else _poses_beside(recording)):
        return recording
    note = f"If the poses in {' or '.join(found)} are in metres, name them with --poses."
    if bag and len(found) == 1:
        try:
            recording = _with_topic(recording, found[0], offset_s)
            note = f"No source of scale was given, so the poses in {found[0]} are used, as metres."
        except UserError as error:
            note = f"The footage's own poses are not used. {error}"
    return replace(recording, notes=(*recording.notes, note))


def _poses_beside(recording: Recording) -> list[str]:
    folder = absolute(recording.files[0]).parent
    places = homes_of(folder) if isinstance(recording.stored, ImageTrack) else [folder]
    return [str(path) for place in places for path in children(place) if path.name.lower() == "poses.txt"][:1]
