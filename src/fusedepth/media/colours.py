"""Depth and error as colours."""

from functools import lru_cache

import cv2
import numpy as np

from fusedepth.errors import UserError

Span = tuple[float, float]  # the nearest and the farthest depth that get colours of their own

UNKNOWN = (96, 96, 96)
BAR_HEIGHT = 24
MAX_SPAN_RATIO = 25  # or the sky would take half of the colours
STRIP_PIXELS = 1 << 22  # a large photo's steps in between would take a gigabyte


def _palette(colormap: int) -> np.ndarray:
    """Entry 0 marks unknown values."""
    colours = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], colormap)[..., ::-1].copy()
    colours[0] = UNKNOWN
    return colours


DEPTH_PALETTE = _palette(cv2.COLORMAP_TURBO)
ERROR_PALETTE = _palette(cv2.COLORMAP_INFERNO)


def _coloured(shares: np.ndarray, palette: np.ndarray) -> np.ndarray:
    levels = cv2.patchNaNs((shares.clip(0, 1) * 254 + 1).astype(np.float32, copy=False), 0)
    return cv2.applyColorMap(levels.astype(np.uint8), palette)


def span_of(depths: np.ndarray) -> Span:
    sample = depths.ravel()[:: max(1, depths.size // 5000) | 1]
    known = sample[np.isfinite(sample) & (sample > 0)]
    near, far = np.quantile(known, [0.01, 0.97]).tolist() if known.size else (1.0, 10.0)
    return near, float(np.clip(far, 1.2 * near, MAX_SPAN_RATIO * near))


def checked_span(given: Span, name: str) -> Span:
    try:
        near, far = map(float, given)
    except (TypeError, ValueError):
        near = far = 0.0
    if not 0 < near < far < np.inf:
        raise UserError(f"{name} takes two distances, near and far. Near must be positive and less than far.")
    return near, far


def colour_depth(depth: np.ndarray, span: Span) -> np.ndarray:
    """(H, W) -> RGB, red near and blue far, on a logarithmic scale."""
    strips = np.array_split(depth, min(len(depth), 1 + depth.size // STRIP_PIXELS))
    scale = float(1 / np.log(span[1] / span[0]))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.vstack([_coloured(np.log(span[1] / strip) * scale, DEPTH_PALETTE) for strip in strips])


def colour_error(shares: np.ndarray) -> np.ndarray:
    """Black for 0, yellow for 1 and more."""
    return _coloured(shares, ERROR_PALETTE)


def write_label(picture: np.ndarray, text: str, at: tuple[int, int], scale: float = 0.45) -> None:
    """White on a black box whose bottom left is `at`, moved inside the picture if need be."""
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    x, y = max(2, min(at[0], picture.shape[1] - width - 2)), max(at[1], height + 2)
    cv2.rectangle(picture, (x - 2, y - height - 2), (x + width + 2, y + 3), (0, 0, 0), cv2.FILLED)
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, (255, 255, 255), 1, cv2.LINE_AA)


@lru_cache(4)  # a video has one for all its frames
def scale_bar(width: int, span: Span, is_metric: bool) -> np.ndarray:
    depths = np.geomspace(*span, width, dtype=np.float32)
    bar = colour_depth(depths[None], span).repeat(BAR_HEIGHT, axis=0)
    columns = np.linspace(0, width - 1, max(2, width // 160 + 1)).astype(int) if is_metric else (0, width - 1)
    for column in columns:
        text = f"{float(f'{depths[column]:.3g}'):g} m" if is_metric else "far" if column else "near"
        cv2.line(bar, (int(column), 0), (int(column), BAR_HEIGHT), (255, 255, 255))
        write_label(bar, text, (int(column) + 4, BAR_HEIGHT - 6))
    return bar


def depth_picture(depth: np.ndarray, span: Span, is_metric: bool) -> np.ndarray:
    """With the scale bar laid over the bottom rows, so that the picture lines up with the image."""
    picture = colour_depth(depth, span)
    if len(picture) >= 2 * BAR_HEIGHT:
        picture[-BAR_HEIGHT:] = scale_bar(picture.shape[1], span, is_metric)
    return picture
