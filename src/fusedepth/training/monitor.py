"""What the user sees of a run: the progress bar, and TensorBoard's curves and pictures."""

import time
from pathlib import Path

import numpy as np
from torch import Tensor

from fusedepth.dataset.batches import Batch
from fusedepth.media.colours import colour_depth, span_of
from fusedepth.progress import Progress, report, say
from fusedepth.training.validation import Validation


class Monitor:
    def __init__(self, folder: Path, images_per_step: int, step: int, progress: float) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.board = SummaryWriter(str(folder), purge_step=step + 1 if step else None)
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

    def validated(self, result: Validation, progress: float, example: tuple[Batch, Tensor]) -> None:
        self.start = time.monotonic(), result.step, progress  # so that rates forget the time spent compiling
        self.validation = f", validation error {result.match_error:.3f}"
        say(
            f"{progress:4.0%}  step {result.step}  loss {result.loss:.3f}  validation error {result.match_error:.3f}  "
            f"reconstruction {result.reconstruction:.4f}  {self.images_per_s:.1f} images/s  "
            f"{self.left_s // 60:.0f}:{self.left_s % 60 // 1:02.0f} left"
        )
        curves = {
            "training/loss": result.loss,
            "training/images_per_s": self.images_per_s,
            "validation/match_error": result.match_error,
            "validation/reconstruction": result.reconstruction,
        }
        for name, value in curves.items():
            self.board.add_scalar(name, value, result.step)
        batch, q = example
        images = (batch.images[:, 0].permute(0, 2, 3, 1) * 255).byte().cpu().numpy()
        depth = 1 / q[:, 0].cpu().numpy()
        rows = [np.hstack([image, colour_depth(one, span_of(depth))]) for image, one in zip(images, depth)]
        self.board.add_image("validation/depth", np.vstack(rows), result.step, dataformats="HWC")

    def close(self) -> None:
        self.board.close()
