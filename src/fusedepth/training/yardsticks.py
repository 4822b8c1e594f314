"""What a model's error is set against: the training footage's mean depth map, and its error on that footage."""

from collections.abc import Iterator
from contextlib import closing
from statistics import fmean

import cv2
import numpy as np

from fusedepth.dataset.batches import Batch, PairLoader, Share
from fusedepth.dataset.dataset import WEIGHT_STEPS, Examples, Pair, hints_type
from fusedepth.dataset.features import CropLoader
from fusedepth.hints.measured import MeasuredHints
from fusedepth.parallel import parallel_map
from fusedepth.training.losses import hints_like
from fusedepth.training.run import Run
from fusedepth.training.validation import Judged, abs_rel, min_q_of

MEAN_PAIRS, SCORED_PAIRS = 128, 12  # a timed run leaves only seconds for its report
MAP_WIDTH = 64


class MeanMap:
    """The geometric mean of each pixel's depth, which far pixels cannot drag away as they do the plain mean."""

    def __init__(self, examples: Examples) -> None:
        assert examples.hints is not None
        height, width = examples.hints["q"].shape[-2:]
        every = max(1, width // MAP_WIDTH)
        sums = np.zeros((2, -(-height // every), -(-width // every)))
        for index in _spread(len(examples.pairs), MEAN_PAIRS):
            q = examples.hints["q"][index, 0, every // 2 :: every, every // 2 :: every].astype(float)
            known = q >= min_q_of(examples.pairs[index])
            sums[:, : q.shape[0], : q.shape[1]] += np.log(np.where(known, q, 1)), known
        # Neighbours, and then the whole picture, speak for the pixels that were seldom matched.
        total, count = (cv2.GaussianBlur(one, (0, 0), 1) + 1e-3 * one.mean() for one in sums)
        self.q = np.exp(total / np.maximum(count, 1e-9))

    def depth_m(self, frame: Judged) -> np.ndarray:
        return frame.pair.part.scene.rig.left.relative_focal / cv2.resize(self.q, frame.truth_m.shape[::-1])


def yardsticks(run: Run) -> tuple[MeanMap, float | None]:
    """The mean map, and the error on a few training frames of a run that is judged by other ones."""
    training, views, plan = run.material.training, run.material.views, run.state.plan
    if not run.validator.is_held_out:
        return MeanMap(run.material.validation if training.hints is None else training), None

    indices = _spread(len(training.pairs[: None if views is None else len(views)]), SCORED_PAIRS)
    pairs = [training.pairs[index] for index in indices]
    if views is not None:
        batches = _cached_views(run, views[indices])  # each pair's first view is a whole one
    else:
        # A teacher's hints cover other pixels than matching does, so errors against the two would not compare.
        sample = _matched(pairs) if training.hints is None or plan.teacher else Examples(pairs, training.hints[indices])
        batches = PairLoader(sample, plan.augment, Share(0, 1), run.team.device, views=1).plain_batches()
        training = sample if training.hints is None else training
    errors = [error for pair, batch in zip(pairs, batches) if (error := _error(run, pair, batch)) is not None]
    return MeanMap(training), fmean(errors) if errors else None


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def _matched(pairs: list[Pair]) -> Examples:
    found = parallel_map(lambda pair: MeasuredHints()(pair.part.scene, pair.part.shot(pair.row)), pairs)
    records = [(hints.q, hints.weight * WEIGHT_STEPS, hints.sky) for hints in found]
    return Examples(pairs, np.array(records, hints_type(pairs[0].part.scene.rig.left.size)))


def _cached_views(run: Run, views: np.ndarray) -> Iterator[Batch]:
    plain = run.state.plan.augment.model_copy(update={"feature_dropout": 0.0})
    for view in views[:, None]:
        with closing(CropLoader(view, plain, Share(0, 1), run.team.device).batches(0, zooms=False)) as batches:
            yield next(batches)


def _error(run: Run, pair: Pair, batch: Batch) -> float | None:
    q, min_q = run.learner.predict(batch).q[0][:, :1], min_q_of(pair)
    hint_q, weight = hints_like(q, batch)
    known = (weight > 0) & (hint_q >= min_q)
    return abs_rel(pair, (hint_q / q.clamp(min=min_q))[known].cpu().numpy()) if known.any() else None
