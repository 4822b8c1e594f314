"""Depth for a bag, as a bag of the same kind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fusedepth.model.bag_frames import BagFrame, storage_of
from fusedepth.model.estimate import Estimate
from fusedepth.prediction.jobs import Job
from fusedepth.prediction.messages import Messages


def bag_files(job: Job) -> list[Path]:
    """A folder gives a folder, and a file gives a file. The one with the messages comes first."""
    name = f"{job.base.name}.depth"
    stored = f"{name}{storage_of(job.source)}"
    folder = job.base.with_name(name)
    return [folder / stored, folder / "metadata.yaml"] if job.source.is_dir() else [job.base.with_name(stored)]


@contextmanager
def bag_writer(job: Job, topics: dict[str, str], max_depth_m: float) -> Iterator[Callable[[Any, Estimate], None]]:
    """Yields `add(frame, seen)`. The job's folder must be a stage."""
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    path = bag_files(job)[0]
    is_ros1, folder = path.suffix == ".bag", job.base.with_name(path.stem)
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    serialize = store.serialize_ros1 if is_ros1 else store.serialize_cdr
    plugin = rosbag2.StoragePlugin.MCAP if path.suffix == ".mcap" else rosbag2.StoragePlugin.SQLITE3

    def make(kind: str, **fields: Any) -> Any:  # ROS 1 has CameraInfo's D, K, R and P in capitals
        return store.types[kind](**{key.upper() if is_ros1 and len(key) == 1 else key: fields[key] for key in fields})

    messages = Messages(make, max_depth_m)
    bag: Any = rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(folder, version=8, storage_plugin=plugin)
    with bag:
        connections = {topic: bag.add_connection(f"/{topic}", kind, typestore=store) for topic, kind in topics.items()}

        def add(frame: BagFrame, seen: Estimate) -> None:
            for topic, connection in connections.items():
                bag.write(connection, frame.logged_ns, serialize(messages.on(topic, seen, frame.header), topics[topic]))

        yield add
    if not is_ros1 and not job.source.is_dir():
        (folder / path.name).replace(path)
        (folder / "metadata.yaml").unlink()
