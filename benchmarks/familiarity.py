"""How many frames models withhold: of other kinds of place, which they should, and of their own, which they must not.

python benchmarks/familiarity.py DATA kitti-630=runs/kitti library=runs/library drone=runs/drone
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from common import row, table

import fusedepth
from fusedepth.geometry.view import resize
from fusedepth.media.images import decode_image, grey, images_in

FOLDERS = {"kitti-630": "test/training/image_2"} | dict.fromkeys(("library", "drone", "office"), "test/images")
# Left, right, top and bottom, as shares of the picture.
HALVES = (0, 0.5, 0, 1), (0, 1, 0.5, 1), (0.25, 0.75, 0, 1), (0.5, 1, 0, 1), (0.146, 0.854, 0.146, 0.854)


def cropped_like(image, own):
    """To the shape and size of the model's own frame, and grey if that is."""
    (height, width), size = image.shape[:2], own.shape[1::-1]
    scale = min(width / size[0], height / size[1])
    left, top = int((width - size[0] * scale) / 2), int((height - size[1] * scale) / 2)
    image = resize(np.ascontiguousarray(image[top : height - top, left : width - left]), size)
    return grey(image)[..., None].repeat(3, 2) if (own == own[..., :1]).all() else image


def half_covered(image, number, stranger):
    """By a plain thing, a thing from elsewhere, or a thing of its own scene, in turn."""
    image, (height, width) = image.copy(), image.shape[:2]
    left, right, top, bottom = (np.array(HALVES[number % len(HALVES)]) * [width, width, height, height]).astype(int)
    near = (np.full_like(image, 70), stranger, image)[number % 3][height // 2 :, width // 3 :]
    image[top:bottom, left:right] = cv2.resize(near[: height // 4, : width // 6], (right - left, bottom - top))
    return image


def blank_frames(own):
    random = np.random.default_rng(0)
    plain = [np.full_like(own, level) for level in (0, 128, 255)]
    return [*plain, random.integers(0, 14, own.shape, np.uint8), cv2.GaussianBlur(own, (0, 0), len(own) / 10) // 3]


def trials(data, name, most):
    """For each kind of frame: whether it should be withheld, and the frames."""

    def frames(folder):
        paths = images_in(data / folder / FOLDERS[folder])
        chosen = np.unique(np.linspace(0, len(paths) - 1, most).astype(int))
        return [decode_image(paths[index]) for index in chosen]

    own = frames(name)
    others = {other: [cropped_like(image, own[0]) for image in frames(other)] for other in FOLDERS if other != name}
    strangers = others["office"]
    return {
        "new places": (False, own),
        "half or double brightness": (
            False,
            [cv2.convertScaleAbs(one, alpha=(0.5, 2)[at % 2]) for at, one in enumerate(own)],
        ),
        "half covered": (False, [half_covered(one, at, strangers[at % len(strangers)]) for at, one in enumerate(own)]),
        **{other: (True, images) for other, images in others.items()},
        "upside down": (True, [one[::-1, :: (-1) ** at] for at, one in enumerate(own)]),
        "blank or covered": (True, blank_frames(own[0])),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds " + ", ".join(FOLDERS))
    parser.add_argument("runs", nargs="+", metavar="SET=RUN", help="a run folder, and the set that it was trained on")
    parser.add_argument("--most", type=int, default=50, help="frames of each kind")
    options = parser.parse_args()

    table("Run", "Frames", "Should be", "Withheld")
    for name, run in (one.split("=", 1) for one in options.runs):
        model = fusedepth.load(run)
        for kind, (should, frames) in trials(options.data, name, options.most).items():
            withheld = sum(not seen.is_familiar for seen in model.estimate(frames, resized=True))
            row(run, kind, "withheld" if should else "kept", f"{withheld} of {len(frames)}")


if __name__ == "__main__":
    main()
