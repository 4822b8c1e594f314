"""The self-contained HTML page that `train` and `evaluate` leave."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fusedepth.errors import UserError
from fusedepth.evaluation.frames import Prediction, Truth
from fusedepth.evaluation.metrics import TITLES
from fusedepth.evaluation.pictures import FramePictures
from fusedepth.evaluation.scoring import DISTANCE_EDGES_M, Result
from fusedepth.files import write_bytes
from fusedepth.media.images import encode_image

SIGNATURE = b'<meta name="generator" content="fusedepth">'  # in the head of every release's pages


def is_free_for_report(path: Path) -> bool:
    """Nothing is there but, at most, an earlier page of ours."""
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return SIGNATURE in file.read(1024)


def require_free_for_report(path: Path) -> None:
    if path.suffix.lower() != ".html":
        raise UserError(f"{path}: --report must end in .html.")
    if not is_free_for_report(path):
        raise UserError(f"{path}: exists already, and is not an earlier report. Choose another --report.")
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"{path}: {folder} is not a folder that can be written to. Choose another --report.")


@dataclass(frozen=True)
class Curve:
    title: str
    steps: list[int]
    values: list[float]

    @property
    def points(self) -> list[tuple[float, float]]:
        """As shares of the plot, from the top left. The axis starts at zero."""
        return [(step / self.steps[-1], 1 - value / self.top) for step, value in zip(self.steps, self.values)]

    @property
    def top(self) -> float:
        return 1.1 * max(self.values) or 1.0


@dataclass(frozen=True)
class Example:
    kind: str
    name: str
    rows: list[list[tuple[str, str]]]
    """Captions and JPEG data URLs: the image and its truth, then a row for each subject."""


@dataclass
class Report:
    title: str
    lead: str
    rig: list[str]
    results: list[Result]
    truth_name: str
    is_metric: bool = True
    verdict: list[str] = field(default_factory=list)
    """A headline, and the findings under it."""
    curves: list[Curve] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)

    def telling_frames(self) -> dict[str, int]:
        """The best, the typical and the worst frame, by the first subject's error."""
        scores = self.results[0].by_frame
        ranked = sorted(scores, key=lambda index: scores[index]["abs_rel"])
        return {"Best": ranked[0], "Typical": ranked[len(ranked) // 2], "Worst": ranked[-1]} if ranked else {}

    def add_example(
        self, kind: str, index: int, name: str, image: np.ndarray, truth: Truth, predictions: list[Prediction]
    ) -> None:
        pictures = FramePictures(image, truth, predictions, self.is_metric)
        rows = [{"Image": pictures.image(), self.truth_name: pictures.truth()}]
        for number, result in enumerate(self.results):
            row = {f"{result.name}: depth": pictures.depth(number)}
            row[f"Error, Abs Rel {result.by_frame[index]['abs_rel']:.3f}"] = pictures.error(number)
            if (uncertainty := pictures.uncertainty(number)) is not None:
                row["Uncertainty"] = uncertainty
            rows.append(row)
        self.examples.append(Example(kind, name, [[(text, _data_url(row[text])) for text in row] for row in rows]))

    def distance_rows(self) -> list[tuple[str, float, list[float]]]:
        """Each band of true depth, its share of the pixels, and each subject's Abs Rel there."""
        counts = self.results[0].by_distance.counts
        rows = []
        for band in np.flatnonzero(counts > 0.001 * counts.sum()) if self.is_metric else ():
            near, far = DISTANCE_EDGES_M[band : band + 2]
            errors = [one.by_distance.sums[band] / max(one.by_distance.counts[band], 1) for one in self.results]
            name = f"{near:g} to {far:g} m" if np.isfinite(far) else f"over {near:g} m"
            rows.append((name, counts[band] / counts.sum(), errors))
        return rows

    def write(self, path: Path) -> None:
        pages = Environment(
            loader=PackageLoader("fusedepth.evaluation", "."), autoescape=True, undefined=StrictUndefined
        )
        page = pages.get_template("report.html").render(report=self, titles=TITLES)
        write_bytes(path, page.encode(errors="replace"))


def _data_url(picture: np.ndarray) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode_image(picture, ".jpg")).decode()
