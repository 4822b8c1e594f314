"""What the user sees of a run: the progress bar, and TensorBoard's curves and pictures."""

import time
from pathlib import Path

import numpy as np

from fusedepth.media.colours import colour_depth, span_of
from fusedepth.progress import Progress, report, say
from fusedepth.training.board import Board
from fusedepth.training.validation import Judged, Validation


class Monitor:
    def __init__(self, folder: Path, images_per_step: int, step: int, progress: float) -> None:
        self.board = Board(folder, step)
        self.images_per_step = images_per_step
        self.start = time.monotonic(), step, progress
        self.images_per_s, self.left_s, self.validation = 0.0, 0.0, ""

    def stepped(self, step: int, progress: float) -> None:
        started_s, first_step, first_progress = self.start
        elapsed_s = time.monotonic() - started_s
        self.images_per_s = (step - first_step) * self.images_per_step / elapsed_s
        self.left_s = elapsed_s * (1 - progress) / max(progress - first_progress, 1e-9)
        text = f"step {step}, {self.images_per_s:.1f} images/s{self.validation}"
        report(Progress(text, progress))

    def validated(self, result: Validation, progress: float, examples: list[Judged]) -> None:
        self.start = time.monotonic(), result.step, progress  # so that rates forget the time spent compiling
        self.validation = f", validation error {result.match_error:.3f}"
        rebuilt = f"reconstruction {result.reconstruction:.4f}  " * bool(result.reconstruction)
        say(
            f"{progress:4.0%}  step {result.step}  loss {result.loss:.3f}  validation error {result.match_error:.3f}  "
            f"{rebuilt}{self.images_per_s:.1f} images/s  "
            f"{self.left_s // 60:.0f}:{self.left_s % 60 // 1:02.0f} left"
        )
        curves = {
            "training/loss": result.loss,
            "training/images_per_s": self.images_per_s,
            "validation/match_error": result.match_error,
            "validation/reconstruction": result.reconstruction,
        }
        span = span_of(np.stack([one.depth_m for one in examples]))
        rows = [np.hstack([one.image, colour_depth(one.depth_m, span)]) for one in examples]
        self.board.add(result.step, curves, {"validation/depth": np.vstack(rows)})
