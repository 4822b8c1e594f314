"""Fisheye or pinhole, where there are no matches to try both on."""

from collections.abc import Iterable
from dataclasses import astuple, replace

import numpy as np

from fusedepth.calibration.formats import Calibration
from fusedepth.errors import UserError
from fusedepth.geometry.view import Lens


def with_known_lens_model(calibration: Calibration, known: Iterable[Lens], names: str) -> Calibration:
    """A lens with a `known` one's numbers takes its model, which footage has settled. Any other must state its own."""
    other = calibration.rectification.with_other_lens_model()
    for lens in known:
        for reading in filter(None, (calibration.rectification, other)):
            if any(_is_same(lens, own) for own in reading.lenses):
                return replace(calibration, rectification=reading, states_lens_model=True)
    if not calibration.states_lens_model:
        raise UserError(
            f"{names}: its four distortion coefficients could be a fisheye's or a pinhole's. Add an entry that says "
            "which: distortion_model, as fisheye or plumb_bob. In ost.txt, a fifth coefficient of 0 means a pinhole."
        )
    return calibration


def _is_same(lens: Lens, other: Lens) -> bool:
    return (
        lens.fisheye == other.fisheye
        and np.allclose(lens.coefficients, other.coefficients)
        and np.allclose(astuple(lens.camera.resized(other.camera.size)), astuple(other.camera), atol=0.01)
    )
