"""A lens from its own footage: only the right one lets every turn of the camera fit one rigid motion."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from fusedepth.geometry.camera import Camera, Size
from fusedepth.geometry.motion import Motion, motion_between, unit
from fusedepth.geometry.view import Lens

GUESSED_FOV = 80.0
MAX_STEPS, MIN_STEPS, MAX_TRACKS = 48, 8, 250
MIN_TURN = math.radians(1.0)  # going straight fits every lens alike
MAX_DOUBT = 0.04  # the standard error of an estimate that may give metres
NOISE_PX, NO_FIT = 0.4, 4.0
BENDS = (0, 0.15, 0.3, 0.5, 0.75, 1.0, 1.25)  # 0 is a pinhole, and 1 an equidistant fisheye
WIDER, MAX_NOTCH = 1.12, 12  # from one focal length tried to the next, and how far from the guess they go
CLEAR_GAIN = 0.03  # a bent lens must fit this much better than a straight one, and a focal length than its rivals

Moves = list[tuple[np.ndarray, Motion]]
"""Each step's (N, 2, 2) tracks in raw pixels, and its motion."""


def bent_lens(size: Size, focal_px: float, bend: float) -> Lens:
    """Its image radius is tan(a * angle) / a, where a * a = 1 - bend, as OpenCV's fisheye series."""
    series = [term * (1 - bend) ** power for power, term in enumerate((1 / 3, 2 / 15, 17 / 315, 62 / 2835), 1)]
    return Lens(Camera.centred(size, focal_px), tuple(series) if bend else (), fisheye=bool(bend))


def focal_of_fov(width: int, fov_degrees: float, bend: float) -> float:
    half, root = math.radians(fov_degrees) / 2, np.sqrt(complex(1 - bend + 1e-9))
    return width / 2 / float((np.tan(root * half) / root).real) if abs(root) * half < 1.5 else math.nan


def fov_of(lens: Lens) -> float:
    edges = unit(lens.rays(np.array([(-0.5, lens.camera.cy), (lens.camera.width - 0.5, lens.camera.cy)])))
    return math.degrees(math.acos(edges[0] @ edges[1]))


@dataclass(frozen=True)
class LensFit:
    lens: Lens
    is_known: bool
    """Its focal length was stated or measured, not guessed."""


def fit_lens(moves: Moves, start: Lens, focal_px: float | None, fov_degrees: float | None) -> LensFit:
    """What is stated stays, and `start` is the guess."""
    size, moves = start.camera.size, _telling(moves)
    is_stated = bool(focal_px or fov_degrees)
    if sum(motion.turn > MIN_TURN for _, motion in moves) < MIN_STEPS:
        return LensFit(start, is_stated)

    def lens_at(notch: float, bend: float) -> Lens:
        stated = focal_px or (fov_degrees and focal_of_fov(size[0], fov_degrees, bend))
        return bent_lens(size, stated or start.camera.fx * WIDER**notch, bend)

    @cache
    def misfits(notch: float, bend: float) -> np.ndarray:
        lens = lens_at(notch, bend)
        if not lens.camera.fx > 0.2 * size[0]:
            return np.full(len(moves), NO_FIT)
        return np.array([_misfit(pixels, lens) for pixels, _ in moves])

    def best_notch(bend: float, notch: int) -> int:
        while (better := min(range(notch - 2, notch + 3), key=lambda one: misfits(one, bend).sum())) != notch:
            if abs(notch := better) >= MAX_NOTCH:
                break
        return notch

    def lowest(bend: float, notch: int, weights: np.ndarray) -> np.ndarray:
        """The vertex of the parabola through three notches, for each row of weights."""
        low, middle, high = (weights @ misfits(notch + one, bend) for one in (-1, 0, 1))
        return notch + np.clip((low - high) / (2 * np.maximum(low - 2 * middle + high, 1e-9)), -1, 1)

    fits: list[tuple[float, float, int, float]] = []
    for bend in BENDS:
        notch = 0 if is_stated else best_notch(bend, fits[-1][2] if fits else 0)
        exact = 0.0 if is_stated else float(lowest(bend, notch, np.ones(len(moves))))
        fits.append((misfits(exact, bend).sum() * (1 + CLEAR_GAIN * bool(bend)), bend, notch, exact))
        if len(fits) > 2 and min(fits[-2:])[0] > (1 + CLEAR_GAIN) * min(fits)[0]:
            break
    straight, best = (misfits(exact, bend) for _, bend, _, exact in (fits[0], min(fits)))
    is_bent = (straight - best).mean() > 2 * (straight - best).std() / math.sqrt(len(moves))  # not by a few steps' luck
    least, bend, notch, exact = min(fits) if is_bent else fits[0]
    if is_stated:
        return LensFit(lens_at(0, bend), True)
    resampled = np.random.default_rng(0).multinomial(len(moves), np.full(len(moves), 1 / len(moves)), 200)
    is_known = bool(
        lowest(bend, notch, resampled).std() * math.log(WIDER) < MAX_DOUBT
        and all((1 + CLEAR_GAIN) * least < misfits(notch + one, bend).sum() < NO_FIT * len(moves) for one in (-2, 2))
    )
    return LensFit(lens_at(exact, bend) if is_known else start, is_known)


def lens_misfit(moves: Moves, lens: Lens) -> float:
    return sum(_misfit(pixels, lens) for pixels, _ in _telling(moves))


def _telling(moves: Moves) -> Moves:
    turning = sorted(moves, key=lambda move: -move[1].turn)[:MAX_STEPS]
    return [(pixels[:: 1 + len(pixels) // MAX_TRACKS], motion) for pixels, motion in turning]


def _misfit(pixels: np.ndarray, lens: Lens) -> float:
    """The tracks' robust distance from the best rigid motion, in raw pixels, which no lens can shrink."""
    noise_px = NOISE_PX * max(1, lens.camera.width / 640)
    nudged = pixels[None] + np.array([(0, 0), (1, 0), (0, 1)])[:, None, None]
    first, second = np.moveaxis(lens.rays(nudged).reshape(3, -1, 2, 3), 2, 0)
    # Found afresh: starting from another lens's motion would favour that lens.
    if (motion := motion_between(first[0], second[0], 2 * noise_px / lens.camera.fx)) is None:
        return NO_FIT
    onward, back = first[0] @ motion.essential.T, second[0] @ motion.essential
    slopes = np.concatenate([((first[1:] - first[0]) * back).sum(2), ((second[1:] - second[0]) * onward).sum(2)])
    errors_px = (onward * second[0]).sum(1) / (np.linalg.norm(slopes, axis=0) + 1e-12)
    return float(np.log1p((errors_px / noise_px) ** 2).mean())
