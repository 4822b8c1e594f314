"""Recognising a calibration's format by its content, and reading it."""

import configparser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import cv2
import yaml
from pydantic import ValidationError

from fusedepth.calibration import arrays, datasets, kalibr, kitti, oak, opencv, orb_slam, rig_file, ros, zed
from fusedepth.calibration.formats import RIGHT_CAMERA, Calibration, Document, FrameFacts, single_camera
from fusedepth.errors import UserError, describe_invalid
from fusedepth.files import check_nesting
from fusedepth.geometry.camera import Size
from fusedepth.geometry.rectification import Rectification

Reader = Callable[[list[Document], FrameFacts], Calibration]

# The first match wins, so formats with loose signatures come last.
READERS: list[tuple[str, Reader]] = [
    (orb_slam.SIGNATURE, orb_slam.read),
    (arrays.STORAGE_SIGNATURE, opencv.read),
    (oak.SIGNATURE, oak.read),
    (zed.SIGNATURE, zed.read),
    (datasets.MIDDLEBURY_SIGNATURE, datasets.read_middlebury),
    (datasets.CITYSCAPES_SIGNATURE, datasets.read_cityscapes),
    (kalibr.CAMCHAIN_SIGNATURE, kalibr.read_camchain),
    (kalibr.EUROC_SIGNATURE, kalibr.read_euroc),
    (kitti.SIGNATURE, kitti.read),
    (rig_file.SIGNATURE, rig_file.read),
    (ros.OST_SIGNATURE, ros.read),
    (ros.SIGNATURE, ros.read),
]
SINGLE_READERS: dict[Reader | None, Callable[[list[Document], FrameFacts], Calibration | None]] = {
    opencv.read: opencv.read_single,
    kalibr.read_camchain: kalibr.read_single,
    kalibr.read_euroc: kalibr.read_single,
    orb_slam.read: orb_slam.read_single,
    kitti.read: kitti.read_single,
    rig_file.read: rig_file.read_single,
    ros.read: ros.read_single,
}


def reader_of(document: Document) -> Reader | None:
    signed = (reader for signature, reader in READERS if document.has(signature))
    return next(signed, None) or (opencv.read if opencv.holds_part(document) else None)


def names_of(documents: list[Document]) -> str:
    return ", ".join(str(document.path) for document in documents)


@contextmanager
def blamed_on(documents: list[Document]) -> Iterator[None]:
    """Turn what a reader trips over into a message that names the files."""
    for document in documents:
        check_nesting(document.text, document.path)
    try:
        yield
    except ValidationError as error:
        raise UserError(f"{names_of(documents)}: {describe_invalid(error)}.") from None
    except KeyError as error:
        raise UserError(f"{names_of(documents)}: the entry {error} is missing.") from None
    except (
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        OverflowError,
        RecursionError,
        cv2.error,
        yaml.YAMLError,
        configparser.Error,
    ) as error:
        raise UserError(f"{names_of(documents)}: cannot be used: {' '.join(str(error).split())[:300]}.") from None


def read_calibration(documents: list[Document], frames: FrameFacts) -> Calibration:
    readers = set(map(reader_of, documents))
    reader = readers.pop()
    if readers or reader is None:
        raise UserError(f"Found several calibrations: {names_of(documents)}. Choose one with --calibration.")
    with blamed_on(documents):
        return reader(documents, frames)


def read_camera(documents: list[Document], size: Size, views: tuple[str, ...] = ()) -> Calibration:
    """For one camera's frames, so the files may describe just that one. It is the result's first lens.

    Of a rig it is the left camera, unless `views` holds a file or topic whose name says otherwise.
    """
    frames, readers = FrameFacts(size, views), set(map(reader_of, documents))
    reader = SINGLE_READERS.get(readers.pop()) if len(readers) == 1 else None
    with blamed_on(documents):
        if reader and (single := reader(documents, frames)):
            return single
    rig = read_calibration(documents, frames)
    if len(views) == 1 and not rig.rectification.rig.baseline_m and len(documents) > 1:
        raise UserError(f"Found several cameras: {names_of(documents)}. Choose one with --calibration.")
    if frames.is_rectified_topic and rig.states_rectified:
        rig = replace(rig, rectification=Rectification.unneeded(rig.rectification.rig))
    if frames.names("cam[01]"):
        lens = rig.rectification.lenses[frames.is_second_camera]
    elif frames.names(RIGHT_CAMERA):
        lens = rig.left_first().rectification.lenses[1]
    else:
        return rig.left_first()
    return single_camera(lens, rig.states_size, rig.states_lens_model)
