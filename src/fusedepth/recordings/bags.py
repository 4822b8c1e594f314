"""ROS 1 bags, ROS 2 bags and MCAP files, through rosbags."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fusedepth.calibration.formats import Document
from fusedepth.calibration.kalibr import topics_of
from fusedepth.errors import UserError, require_extra
from fusedepth.files import children
from fusedepth.media.messages import rgb_from_message
from fusedepth.recordings.pairing import pair_by_time
from fusedepth.recordings.recording import Recording, pairs_from, single_track
from fusedepth.recordings.source import Source
from fusedepth.recordings.tracks import Loader, StreamTrack

BAG_SUFFIXES = (".bag", ".mcap", ".db3")
IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
SIDE_NAMES = (("left", "right"), ("cam0", "cam1"), ("infra1", "infra2"), ("fisheye1", "fisheye2"))


def is_bag(path: Path) -> bool:
    """A folder needs its storage, which may be compressed: other footage has a metadata.yaml too."""
    stored = children(path) if (path / "metadata.yaml").is_file() else []
    return path.suffix.lower() in BAG_SUFFIXES or any(set(file.suffixes) & set(BAG_SUFFIXES) for file in stored)


@contextmanager
def open_bag(path: Path) -> Iterator[Any]:
    require_extra("bags", "rosbags")
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as reader:
            yield reader
    except UserError:
        raise
    except Exception as error:  # a damaged bag surfaces as any of its storage libraries' errors
        raise UserError(f"{path}: cannot be read as a bag: {error}") from None


def messages_of(reader: Any, topic: str, start_ns: int | None = None) -> Iterator[tuple[int, Any]]:
    connections = [connection for connection in reader.connections if connection.topic == topic]
    for connection, logged_ns, content in reader.messages(connections, start=start_ns):
        yield logged_ns, reader.deserialize(content, connection.msgtype)


class BagTrack(StreamTrack):
    SEEK_COST = 500  # in frames: opening a bag reads its whole index

    def __init__(self, path: Path, topic: str) -> None:
        self.path, self.topic = path, topic
        self.files = tuple(children(path) or [path])
        with open_bag(path) as reader:
            stamps = [(logged, message.header.stamp) for logged, message in messages_of(reader, topic)]
        self.logged_ns = np.array([logged for logged, _ in stamps])
        # The header has the moment of capture. Some drivers leave it at zero.
        self.times_s = np.array([stamp.sec + stamp.nanosec / 1e9 for _, stamp in stamps])
        if not self.times_s.any():
            self.times_s = self.logged_ns / 1e9

    @property
    def view_name(self) -> str:
        return self.topic

    def seeking_pays(self, at: int, wanted: int) -> bool:
        return wanted - at > self.SEEK_COST

    def label(self, index: int) -> str:
        return f"{self.path}, {self.topic}, frame {index}"

    def frames_from(self, index: int) -> Generator[tuple[int, Loader]]:
        start_ns = int(self.logged_ns[index])
        first = int(np.searchsorted(self.logged_ns, start_ns))
        with open_bag(self.path) as reader:
            for at, (_, message) in enumerate(messages_of(reader, self.topic, start_ns), first):
                yield at, partial(rgb_from_message, message, self.label(at))


def _camera_info(reader: Any, path: Path, topic: str) -> list[Document]:
    """The calibration published beside an image topic, as the text that `ros2 topic echo` prints."""
    name = topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
    if name in reader.topics:
        for _, info in messages_of(reader, name):
            values = {key.lower(): value for key, value in vars(info).items()}
            fields = {key: np.array(values[key]).tolist() for key in "dkrp"}
            fields |= {key: values[key] for key in ("width", "height", "distortion_model")}
            return [Document(Path(f"{path}:{name}"), yaml.safe_dump(fields))] if any(fields["k"]) else []
    return []


def _is_depth(reader: Any, topic: str) -> bool:
    _, message = next(messages_of(reader, topic))
    kind = getattr(message, "encoding", None) or getattr(message, "format", "")
    is_named = re.search("depth|disparity", topic, re.IGNORECASE) is not None
    return kind.startswith("32FC1") or "compressedDepth" in kind or (is_named and "16" in kind)


def bag_recording(source: Source, calibration: list[Document]) -> Recording:
    path = source.data
    with open_bag(path) as reader:
        found = sorted(name for name, info in reader.topics.items() if info.msgtype in IMAGE_TYPES and info.msgcount)
        named = [
            (name, name.replace(left, right))
            for name in found
            for left, right in SIDE_NAMES
            if left in name and name.replace(left, right) in found
        ]
        calibrated = [topics for topics in topics_of(calibration) if set(topics) <= set(found)]
        cameras = [name for name in found if not _is_depth(reader, name)]
        alone = [(name,) for name in cameras if name.removesuffix("/compressed") not in set(cameras) - {name}]
        chosen = source.topics or (source.topic and (source.topic,))
        choices = [chosen] if chosen else calibrated or named or alone
        if len(choices) != 1 or not set(choices[0]) <= set(found):
            raise UserError(
                f"{path}: name the two cameras with --topics LEFT RIGHT, or one with --topic. Its image topics are: "
                f"{', '.join(found) or 'none'}."
            )
        topics = choices[0]
        published = [document for topic in topics for document in _camera_info(reader, path, topic)]

    left = BagTrack(path, topics[0])
    if len(topics) == 1:
        recording = single_track(path, left, len(left.times_s), path.stem, (f"Topic: {topics[0]}.",))
        return replace(recording, calibration=tuple(published))
    right = BagTrack(path, topics[1])
    matches = pair_by_time(left.times_s, right.times_s + (source.time_offset or 0))
    paired = {index for index, _ in matches}
    return Recording(
        str(path),
        left,
        right,
        pairs_from(matches, path.stem),
        calibration=tuple(published) if len(published) == 2 else (),
        skipped=tuple(
            f"{left.label(i)}: no right frame at this time." for i in range(len(left.times_s)) if i not in paired
        ),
        notes=(f"Topics: {topics[0]} and {topics[1]}.",),
        numbered=not source.topics and (bool(calibrated) or "left" not in topics[0]),
    )
