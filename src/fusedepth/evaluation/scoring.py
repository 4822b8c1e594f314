"""Scoring subjects on a protocol's frames."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from fusedepth.errors import UserError
from fusedepth.evaluation.frames import MIN_DEPTH_M, Frame, Prediction, Truth
from fusedepth.evaluation.metrics import CLOSE, KEPT, TITLES, Scores, abs_rel_of_lowest, mean_scores, ratios
from fusedepth.evaluation.subjects import Subject
from fusedepth.geometry.thin import thin_pixels
from fusedepth.parallel import parallel_map
from fusedepth.progress import track

NEED_METRES = ("sq_rel", "rmse", "thin_found")
DISTANCE_EDGES_M = np.array([0, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 40, 60, 80, 160, np.inf])


@dataclass
class ErrorByDistance:
    """Relative errors, pooled over all pixels in each band of true depth."""

    sums: np.ndarray = field(default_factory=lambda: np.zeros(len(DISTANCE_EDGES_M) - 1))
    counts: np.ndarray = field(default_factory=lambda: np.zeros(len(DISTANCE_EDGES_M) - 1))

    def add(self, truth_m: np.ndarray, depth_m: np.ndarray) -> None:
        bands = np.searchsorted(DISTANCE_EDGES_M[1:-1], truth_m, side="right")
        self.sums += np.bincount(bands, np.abs(depth_m - truth_m) / truth_m, len(self.sums))
        self.counts += np.bincount(bands, minlength=len(self.sums))


@dataclass
class Trust:
    """How well a model knows its own errors."""

    pixels: int = 0
    pixels_within: int = 0
    by_frame: list[Scores] = field(default_factory=list)

    @property
    def scores(self) -> Scores:
        """Empty for a subject with no uncertainty."""
        return {"within_bound": self.pixels_within / self.pixels} | mean_scores(self.by_frame) if self.pixels else {}

    def add(self, truth_m: np.ndarray, depth_m: np.ndarray, uncertainty: np.ndarray, cap_m: float) -> None:
        """One frame's scored pixels. The bound is a promise about the depth that users get, so that is not clamped."""
        self.pixels += len(truth_m)
        self.pixels_within += int((ratios(truth_m, depth_m) <= 1 + uncertainty).sum())
        errors = np.abs(depth_m.clip(MIN_DEPTH_M, cap_m) / truth_m - 1)
        rankings = {"abs_rel_surest": uncertainty, "abs_rel_nearest": depth_m}
        self.by_frame.append({name: abs_rel_of_lowest(errors, ranking) for name, ranking in rankings.items()})


@dataclass
class Result:
    name: str
    notes: list[str]
    by_frame: dict[int, Scores] = field(default_factory=dict)
    """By the frame's index; a frame with nothing to score is absent."""
    by_distance: ErrorByDistance = field(default_factory=ErrorByDistance)
    thin_pixels: int = 0
    thin_pixels_found: int = 0
    is_metric: bool = True
    trust: Trust = field(default_factory=Trust)
    withheld: int | None = None
    """How many of the frames would get no depth by default. None for a subject that is no model."""

    @property
    def scores(self) -> Scores:
        pooled = {"thin_found": self.thin_pixels_found / self.thin_pixels} if self.thin_pixels else {}
        scores = mean_scores(list(self.by_frame.values())) | pooled
        return {name: value for name, value in scores.items() if self.is_metric or name not in NEED_METRES}

    def add(self, index: int, truth: Truth, prediction: Prediction, valid: np.ndarray, thin: np.ndarray) -> None:
        """One frame, with the (H, W) pixels to score, and those of them that are thin."""
        depth_m = prediction.depth_m
        self.by_frame[index] = truth.score(depth_m, valid)
        clamped_m = depth_m.clip(MIN_DEPTH_M, truth.cap_m)
        self.by_distance.add(truth.depth_m[valid], clamped_m[valid])
        self.thin_pixels += int(thin.sum())
        self.thin_pixels_found += int((ratios(truth.depth_m[thin], clamped_m[thin]) < CLOSE).sum())
        if prediction.uncertainty is not None:
            self.trust.add(truth.depth_m[valid], depth_m[valid], prediction.uncertainty[valid], truth.cap_m)
        if prediction.is_familiar is not None:
            self.withheld = (self.withheld or 0) + (not prediction.is_familiar)

    def trust_sentences(self) -> list[str]:
        sentences = []
        if scores := self.trust.scores:
            sentences += [
                f"The uncertainty's bound holds for {scores['within_bound']:.1%} of the true pixels (promised: 90%).",
                f"Abs Rel is {scores['abs_rel_surest']:.4f} without each image's least sure {1 - KEPT:.0%}, "
                f"and {scores['abs_rel_nearest']:.4f} without its farthest {1 - KEPT:.0%}.",
            ]
        if self.withheld is not None:
            sentences.append(
                f"{self.withheld} of {len(self.by_frame)} images would be withheld as unfamiliar. All are scored."
            )
        return sentences


def predicted(
    subjects: list[Subject], frame: Frame, truth: Truth, median_scaling: bool
) -> tuple[list[Prediction], np.ndarray]:
    """Each subject's prediction as the protocol scores it, and the pixels where all of them can be scored."""
    predictions = [subject.predict(frame, truth) for subject in subjects]
    depths_m = [truth.as_scored(one.depth_m) for one in predictions]
    valid = (truth.depth_m > 0) & ~np.isnan(depths_m).any(axis=0)
    if median_scaling and valid.any():
        depths_m = [one * (np.median(truth.depth_m[valid]) / np.median(one[valid])) for one in depths_m]
    return [replace(one, depth_m=depth_m) for one, depth_m in zip(predictions, depths_m)], valid


def compare(
    subjects: list[Subject],
    frames: list[Frame],
    median_scaling: bool = False,
    truths: Iterable[Truth] | None = None,
    is_metric: bool = True,
) -> list[Result]:
    """All on the same pixels, so that none gains by leaving the hard ones out.

    `truths` are the frames' own, where there is a quicker way to them than one at a time.
    """
    results = [Result(subject.name, subject.notes(frames), is_metric=is_metric) for subject in subjects]
    known = 0
    truths = truths or parallel_map(lambda frame: frame.truth(), frames)
    for index, truth in enumerate(track(truths, "Scoring", len(frames))):
        if not truth.depth_m.any():
            continue
        predictions, valid = predicted(subjects, frames[index], truth, median_scaling)
        known += int(np.count_nonzero(truth.depth_m))
        if not valid.any():
            continue
        thin = thin_pixels(truth.depth_m) & valid
        for result, prediction in zip(results, predictions):
            result.add(index, truth, prediction, valid, thin)
    if not results[0].by_frame:
        raise UserError(f"{frames[0].image.parent}: no pixel has both a true depth and every model's prediction.")
    notes = []
    if unseen := known - results[0].by_distance.counts.sum():
        share = f"{unseen / known:.1%}" if unseen >= known / 1000 else "Under 0.1%"
        view = "the model's view" if len(subjects) == 1 else "the view that all the models share"
        notes.append(f"{share} of the truth lies outside {view}, and is not scored.")
    if median_scaling:
        notes.append("Each prediction is scaled to its truth's median.")
    for result in results:
        result.notes += notes
    return results


def table_text(results: list[Result]) -> str:
    width = max(len(result.name) for result in results)
    lines = [" " * width + "".join(f"{TITLES[name]:>11}" for name in results[0].scores)]
    lines += [f"{one.name:{width}}" + "".join(f"{value:11.4f}" for value in one.scores.values()) for one in results]
    lines += [f"{one.name}: {note}" for one in results for note in one.trust_sentences() + one.notes]
    return "\n".join(lines)
