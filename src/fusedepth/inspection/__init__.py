"""A recording and its calibration -> checked footage, with its faults."""

from fusedepth.errors import UserError
from fusedepth.inspection.footage import Footage
from fusedepth.inspection.moving import inspect_clips
from fusedepth.inspection.stereo import inspect_pairs
from fusedepth.recordings import open_recordings
from fusedepth.recordings.recording import Recording
from fusedepth.recordings.source import Source, expand_manifest

SAMPLED_PAIRS = 16  # over all recordings, though never fewer than three from each
TRACKED_FRAMES = 2000  # likewise, of one camera's


Opened = list[tuple[Source, list[Recording]]]
"""Each of a manifest's entries, with its recordings."""


def open_source(source: Source) -> Opened:
    return [(one, open_recordings(one)) for one in expand_manifest(source)]


def inspect_source(source: Source, tracked: float = TRACKED_FRAMES) -> list[Footage]:
    return inspect_opened(open_source(source), tracked)


def inspect_opened(opened: Opened, tracked: float = TRACKED_FRAMES) -> list[Footage]:
    everything = [recording for _, recordings in opened for recording in recordings]
    count = max(3, min(10, SAMPLED_PAIRS // len(everything)))
    share = tracked / max(1, sum(len(one.pairs) for one in everything if one.is_one_camera))
    footage: list[Footage] = []
    for one, recordings in opened:
        inspected: list[Footage] = [inspect_pairs(each, one, count) for each in recordings if not each.is_one_camera]
        inspected += inspect_clips([each for each in recordings if each.is_one_camera], one, share)
        if one.resized and not any(each.is_resized for each in inspected):
            raise UserError(f"{one.data}: --resized does not apply, since it has no calibration for another size.")
        footage += inspected
    return footage
