"""Rendered scenes beside what a model makes of them."""

import numpy as np

from fusedepth.media.colours import colour_depth, colour_error, scale_bar, write_label
from fusedepth.model.model import Model

SPAN_M = (3.0, 60.0)
MAX_BOUND = 0.5


def gallery(model: Model, scenes: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """A row for each image and its true depth, which is 0 or NaN for sky."""
    rows = []
    for image, truth_m in scenes:
        seen = model.estimate(image, allow_unfamiliar=True)
        depths = (colour_depth(one, SPAN_M) for one in (seen.depth_m, np.where(truth_m > 0, truth_m, np.inf)))
        bound = [] if seen.uncertainty is None else [colour_error(seen.uncertainty / MAX_BOUND)]
        rows.append(np.pad(np.hstack([image, *depths, *bound]), ((0, 2), (0, 0), (0, 0))))
    picture = np.vstack([*rows, scale_bar(rows[0].shape[1], SPAN_M, is_metric=True)])
    titles = ["image", "prediction", "truth", f"uncertainty: yellow is {MAX_BOUND:.0%} or more"]
    for column, title in enumerate(titles[: 3 + len(bound)]):
        write_label(picture, title, (column * image.shape[1] + 4, 0))
    return picture
