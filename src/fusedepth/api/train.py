"""`fusedepth.train`."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from fusedepth.api.options import PathLike, RecordingOptions, public_call, source_of
from fusedepth.errors import UserError
from fusedepth.files import absolute
from fusedepth.printed import Printed
from fusedepth.progress import Listener
from fusedepth.training.verdict import Verdict


@dataclass(frozen=True)
class TrainedRun(Printed):
    """A finished run. It stands for its folder wherever a model is wanted."""

    folder: Path
    model: Path
    report: Path
    steps: int
    saved_step: int
    """The step whose weights the model holds."""
    validation_error: float
    """That model's Abs Rel against stereo matching, or against one camera's motion."""
    seconds: float
    verdict: Verdict
    """It prints as the run's closing words, and holds their figures."""

    def __str__(self) -> str:
        return str(self.verdict)

    def __fspath__(self) -> str:
        return str(self.folder)


def train(
    data: PathLike,
    *,
    out: PathLike,
    validation: PathLike | None = None,
    preset: str = "accurate",
    config: PathLike | None = None,
    size: tuple[int, int] | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    encoder: str | None = None,
    encoder_weights: PathLike | None = None,
    pretrained: bool | None = None,
    init: PathLike | None = None,
    teacher: PathLike | None = None,
    fusion: bool | None = None,
    coordconv: bool | None = None,
    refinement: bool | None = None,
    post_process: bool | None = None,
    cache_gb: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    devices: int = 1,
    overwrite: bool = False,
    progress: Listener | None = None,
    **recording: Unpack[RecordingOptions],
) -> TrainedRun:
    """Train a model on stereo or one camera's footage into the folder `out`, or resume the run there.

    Keywords are the command's options. Those left as None come from the `config` file, then from the preset.
    """
    started_s = time.monotonic()  # `minutes` includes the seconds that importing PyTorch takes
    from fusedepth.training import train as training
    from fusedepth.training.presets import build_config
    from fusedepth.training.request import Request
    from fusedepth.training.run_folder import RunFolder

    with public_call(progress):
        if devices < 1:
            raise UserError("--devices must be at least 1.")
        changes = _given(
            size=size,
            steps=steps,
            epochs=epochs,
            minutes=minutes,
            batch_size=batch_size,
            encoder_weights=encoder_weights and os.fspath(encoder_weights),
            pretrained=pretrained,
            init=init and os.fspath(init),
            teacher=teacher and os.fspath(teacher),
            post_process=post_process,
            cache_gb=cache_gb,
            seed=seed,
            network=_given(encoder=encoder, fusion=fusion, coordconv=coordconv, refinement=refinement),
        )
        settings, stated = build_config(preset, None if config is None else Path(config), changes)
        request = Request(
            source=source_of(data, recording).relative_to(Path.cwd()),
            config=settings,
            validation=None if validation is None else absolute(Path(validation)),
            stated=stated,
        )
        folder = RunFolder(Path(out))
        state = training.train(
            request, folder.path, overwrite=overwrite, device=device, devices=devices, started_s=started_s
        )
    verdict = state.verdict
    assert verdict is not None
    return TrainedRun(
        folder.path, folder.model, folder.report, state.step, state.saved_step, verdict.error, state.elapsed_s, verdict
    )


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
