"""Poses in a bag. ROS measures lengths in metres."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fusedepth.errors import UserError
from fusedepth.recordings.bags import messages_of, open_bag
from fusedepth.recordings.logs.log import Log, log_of_poses

POSE_TYPES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped", "TransformStamped")
TF_TYPES = ("TFMessage", "tfMessage")
# Where the robot is told to go, and what one camera's SLAM measures in no unit.
NOT_METRIC_MOTION = re.compile(r"goal|initial|target|setpoint|command|slam|mono|visual|\b(orb|dso|svo|lsd|vo)\b")


def _topics(reader: Any, kinds: tuple[str, ...]) -> list[str]:
    return sorted(
        name for name, info in reader.topics.items() if str(info.msgtype).split("/")[-1] in kinds and info.msgcount > 1
    )


def metric_topics(path: Path) -> list[str]:
    """Those fit to be used unasked. Odometry comes before the rest, since poses on a map jump."""
    with open_bag(path) as reader:
        odometry, poses = (
            [name for name in _topics(reader, kinds) if not NOT_METRIC_MOTION.search(name.lower().replace("_", " "))]
            for kinds in (POSE_TYPES[:1], POSE_TYPES)
        )
    return odometry or poses


def read_topic(path: Path, name: str) -> Log:
    """`name` is a topic, or `TOPIC:FRAME` for one of tf's frames. It may have been made absolute, as a path."""
    wanted, child, *_ = *re.split(r"(?<=\w\w):", name), ""
    with open_bag(path) as reader:
        known = _topics(reader, POSE_TYPES + TF_TYPES)
        topic = max((one for one in known if f"/{wanted}".endswith(f"/{one.lstrip('/')}")), key=len, default=None)
        # A mistyped /robot2/odom must not be taken for /odom.
        if topic is None or not Path(wanted.removesuffix(topic.lstrip("/")) or ".").is_dir():
            raise UserError(f"{name}: no such file, or pose topic of {path}. Those are: {', '.join(known) or 'none'}.")
        links = defaultdict(list)
        for logged_ns, message in messages_of(reader, topic):
            for one in getattr(message, "transforms", [message]):
                frames = one.header.frame_id.lstrip("/"), getattr(one, "child_frame_id", "").lstrip("/")
                links[frames].append(_entry(one, logged_ns))
    link = _chosen_link({key: np.array(rows) for key, rows in links.items()}, child, f"{path}:{topic}", topic)
    entries = np.array(links[link])
    label = f"{path}:{topic}" + f" ({link[0]} to {link[1]})" * (len(links) > 1)
    return replace(log_of_poses(label, entries[:, 0], entries[:, 1:4], entries[:, 4:]), is_frames_clock=True)


def _entry(message: Any, logged_ns: int) -> tuple[float, ...]:
    if hasattr(message, "transform"):
        place, turn = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        place, turn = pose.position, pose.orientation
    time_s = message.header.stamp.sec + message.header.stamp.nanosec / 1e9 or logged_ns / 1e9
    return time_s, place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w


def _chosen_link(links: dict[tuple[str, str], np.ndarray], child: str, name: str, topic: str) -> tuple[str, str]:
    """The parent and child frames that carry the motion. The map's link to odom only corrects its drift."""
    if child:
        choices = [link for link in links if link[1] == child.lstrip("/")]
    else:
        moving = [link for link, entries in links.items() if np.ptp(entries[:, 1:4], axis=0).any()]
        from_odom = [link for link in moving if "odom" in link[0]]
        choices = from_odom or [link for link in moving if "odom" not in link[1]] or list(links)
    if len(choices) != 1:
        frames = ", ".join(sorted({link[1] for link in links}))
        raise UserError(f"{name}: name the frame that carries the camera, as --poses {topic}:FRAME. It has: {frames}.")
    return choices[0]
