"""`fusedepth.predict`."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path

from fusedepth.api.options import PathLike, Paths, paths_of, public_call
from fusedepth.errors import UserError
from fusedepth.media.addresses import Address, address_of
from fusedepth.media.colours import Span, checked_span
from fusedepth.media.feed import Tally
from fusedepth.model.bag_frames import storage_of
from fusedepth.model.camera_options import CameraOptions
from fusedepth.model.loading import load
from fusedepth.model.model import Model
from fusedepth.prediction.jobs import find_jobs, is_clip
from fusedepth.prediction.ledger import Ledger
from fusedepth.prediction.live import predict_live
from fusedepth.prediction.predict import Predictor
from fusedepth.prediction.writers import ENDINGS, Writer
from fusedepth.printed import Printed
from fusedepth.progress import Listener


@dataclass(frozen=True)
class PredictResult(Printed):
    out: Path
    inputs: tuple[Path, ...] = field(repr=False)
    """The images, videos and bags that were read."""
    files: tuple[Path, ...] = field(repr=False)
    """All that was written."""
    unfamiliar: dict[Path, int]
    """The inputs that are unlike the training footage: 1 for an image, and for a video its count of such frames."""
    withheld: tuple[Path, ...]
    """The images among them whose files hold no depth: all, unless `allow_unfamiliar` was given."""
    live: Tally | None = None
    """From a camera or a URL: its `frames`, `dropped`, `breaks` and `rate_hz`."""

    def __str__(self) -> str:
        if self.live:
            return f"Wrote {self.live}, to {self.out}." if self.files else "Stopped before the first frame."
        wrote = f"Wrote depth for {len(self.inputs) - len(self.withheld)} file(s) to {self.out}."
        return wrote + f" Withheld it for {len(self.withheld)} unfamiliar image(s)." * bool(self.withheld)


def predict(
    model: PathLike | Model,
    inputs: Paths,
    *,
    out: PathLike,
    formats: str | Sequence[str] = (),
    png_scale: float | None = None,
    max_depth: float | None = None,
    color_range: Span | None = None,
    calibration: Paths | None = None,
    focal: float | None = None,
    rectified: bool = False,
    resized: bool = False,
    topic: str | None = None,
    seconds: float | None = None,
    overwrite: bool = False,
    allow_unfamiliar: bool = False,
    post_process: bool | None = None,
    device: str | None = None,
    precision: str = "auto",
    progress: Listener | None = None,
) -> PredictResult:
    """Write depth for images, folders, globs, videos and bags, or for one camera or URL until `seconds` or Ctrl-C.

    Bad inputs raise `UserError` once the rest are done.
    """
    with public_call(progress):
        address, ledger = _live_input(inputs, seconds), Ledger(Path(out), overwrite)
        if not (names := paths_of(inputs, "inputs")):
            raise UserError("inputs is empty. Give images, folders, globs or videos.")
        jobs, problems = ([], []) if address else find_jobs(list(map(str, names)), ledger)
        are_bags = [storage_of(job.source) is not None for job in jobs]
        if topic is not None and not any(are_bags) and not problems:
            raise UserError("--topic applies only to a bag.")
        default = ("color",) * (not jobs or not all(are_bags)) + ("ply",) * any(are_bags)  # a bag has points
        kinds = (formats,) if isinstance(formats, str) else tuple(formats)
        writer = _writer(kinds, default, png_scale, max_depth, color_range)
        cameras = CameraOptions(paths_of(calibration, "--calibration"), focal, rectified, resized)
        if not isinstance(model, Model):
            model = load(model, device=device, precision=precision, post_process=post_process)
        elif device or precision != "auto" or post_process not in (None, model.post_process):
            raise UserError("The model is loaded already. Give device, precision and post_process to load instead.")
        if color_range or {"png16", "ply"} & set(writer.formats):
            model.require_metres()
        if "uncertainty" in writer.formats:
            model.require_uncertainty()

        allow, writer = allow_unfamiliar or model.allow_unfamiliar, replace(writer, is_metric=model.info.is_metric)
        predictor = Predictor(model, cameras, writer, ledger, allow, topic)
        if address:
            written, tally = predict_live(predictor, address, seconds or math.inf)
            return PredictResult(Path(out), (), tuple(written), predictor.unfamiliar, (), tally)
        done: dict[Path, list[Path]] = {}
        with closing(predictor.run(jobs)) as outcomes:
            for job, outcome in outcomes:
                if isinstance(outcome, UserError):
                    message = outcome.for_commands
                    problems.append(message if str(job.source) in message else f"{job.source}: {message}")
                else:
                    done[job.source] = outcome
        files, unfamiliar = tuple(path for paths in done.values() for path in paths), predictor.unfamiliar
        withheld = tuple(path for path in unfamiliar if not (allow or is_clip(path)))
        result = PredictResult(Path(out), tuple(done), files, unfamiliar, withheld)
        if problems:
            raise UserError("\n".join([f"{len(problems)} input(s) failed:", *problems, *[str(result)] * bool(done)]))
        return result


def _live_input(inputs: Paths, seconds: float | None) -> Address | None:
    several = inputs if isinstance(inputs, list | tuple) else [inputs]
    address = next(filter(None, map(address_of, several)), None)
    if address and len(several) > 1:
        raise UserError(f"{address.name}: a camera or a URL must be the only input. Run the others apart.")
    if seconds is not None and not (address and isinstance(seconds, Real) and seconds > 0):
        raise UserError("--seconds must be a positive number, and applies only to a camera or a URL.")
    return address


def _writer(
    formats: tuple[str, ...],
    default: tuple[str, ...],
    png_scale: float | None,
    max_depth: float | None,
    span: Span | None,
) -> Writer:
    if unknown := [kind for kind in formats if kind not in ENDINGS]:
        raise UserError(f"There is no format {unknown[0]!r}. Choose from: {', '.join(ENDINGS)}.")
    for option, value, kind in (
        ("--png-scale", png_scale, "png16"),
        ("--max-depth", max_depth, "ply"),
        ("--color-range", span, "color"),
    ):
        if value is not None and kind not in (formats or default):
            raise UserError(f"{option} applies only to the {kind} format. Add that with --format, or leave it out.")
        if value is not None and kind != "color" and not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise UserError(f"{option} must be a positive number.")
    span = None if span is None else checked_span(span, "--color-range")
    kinds = tuple(dict.fromkeys(formats))
    return Writer(kinds, True, png_scale or Writer.png_scale, max_depth or Writer.max_depth_m, span)
