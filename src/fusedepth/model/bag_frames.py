"""One camera's frames in a bag, each with the camera that was published for it."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fusedepth.errors import UserError
from fusedepth.files import children
from fusedepth.geometry.view import Lens
from fusedepth.media.feed import Frame
from fusedepth.media.messages import rgb_from_message
from fusedepth.model.camera_info import Choice, choice_for_topic, info_topic
from fusedepth.recordings.bags import BAG_SUFFIXES, IMAGE_TYPES, SIDE_NAMES, open_bag

INFO_TYPE = "sensor_msgs/msg/CameraInfo"


def storage_of(path: Path) -> str | None:
    """The suffix of the files that hold a bag's messages. None if it is no bag."""
    files = children(path) if (path / "metadata.yaml").is_file() else [] if path.is_dir() else [path]
    suffixes = (Path(file.name.lower().removesuffix(".zstd")).suffix for file in files)
    return next((suffix for suffix in suffixes if suffix in BAG_SUFFIXES), None)


@dataclass(frozen=True)
class BagFrame(Frame):
    choice: Choice
    header: Any
    logged_ns: int


class BagCamera:
    def __init__(self, path: Path, topic: str | None) -> None:
        self.path, counts = path, image_counts(path)
        found = list(counts)
        named = [name for name in found if name.lstrip("/") == topic.lstrip("/")] if topic else likely_cameras(found)
        if len(named) != 1:
            raise UserError(
                f"{path}: name the camera with --topic. Its image topics are: {', '.join(found) or 'none'}."
            )
        self.topic, self.count = named[0], counts[named[0]]

    def frames(self, given: Choice, known: tuple[Lens, ...]) -> Generator[BagFrame]:
        with open_bag(self.path) as reader:
            images = [one for one in reader.connections if one.topic == self.topic]
            name = info_topic(self.topic).lstrip("/")
            infos = [one for one in reader.connections if (one.topic.lstrip("/"), one.msgtype) == (name, INFO_TYPE)]
            info, index = None, 0
            # Recording may have begun between two camera_infos, so the first also stands for the frames before it.
            for connection, _, content in reader.messages(infos) if infos else ():
                info = reader.deserialize(content, connection.msgtype)
                break
            for connection, logged_ns, content in reader.messages(images + infos):
                message = reader.deserialize(content, connection.msgtype)
                if connection.msgtype == INFO_TYPE:
                    info = message
                    continue
                load = partial(rgb_from_message, message, f"{self.path}, {self.topic}, frame {index}")
                stamp, index = message.header.stamp, index + 1
                time_s = stamp.sec + stamp.nanosec / 1e9 or logged_ns / 1e9  # some drivers leave the stamp at zero
                yield BagFrame(
                    load, time_s, choice_for_topic(given, self.topic, info, known), message.header, logged_ns
                )


def image_counts(path: Path) -> dict[str, int]:
    """For each topic that holds images, in the order of their names."""
    with open_bag(path) as reader:
        topics = sorted(reader.topics.items())
    return {name: one.msgcount for name, one in topics if one.msgtype in IMAGE_TYPES and one.msgcount}


def likely_cameras(topics: list[str]) -> list[str]:
    """Without depth maps, a stereo pair's right half, and the compressed copy of a raw topic."""
    rights = {name.replace(left, right) for name in topics for left, right in SIDE_NAMES if left in name}
    copies = {f"{name}/compressed" for name in topics}
    pictures = [name for name in topics if "depth" not in name.lower()] or topics
    return [name for name in pictures if name not in rights | copies]
