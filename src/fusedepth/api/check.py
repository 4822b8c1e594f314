"""`fusedepth.check`."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

from fusedepth.api.options import PathLike, RecordingOptions, public_call, source_of
from fusedepth.errors import UserError
from fusedepth.inspection import inspect_source
from fusedepth.inspection.footage import raise_faults
from fusedepth.inspection.picture import is_free_for_picture, save_check_picture
from fusedepth.inspection.summary import Figures, figures, summary_text
from fusedepth.printed import Printed
from fusedepth.progress import Listener, say, say_some


@dataclass(frozen=True, kw_only=True)
class CheckResult(Figures, Printed):
    """The largest recording's figures, but all the pairs and path, and the worst row error. Prints as the summary."""

    recordings: tuple[Figures, ...]
    summary: str = field(repr=False)

    def __str__(self) -> str:
        return self.summary

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {key: value for key, value in asdict(self).items() if key != "summary"}


def check(
    data: PathLike,
    *,
    picture: PathLike | None = None,
    progress: Listener | None = None,
    **options: Unpack[RecordingOptions],
) -> CheckResult:
    """The rig as understood. A fault raises `UserError`, after `picture` (a .png or .jpg) has been saved."""
    with public_call(progress):
        source, path = source_of(data, options), None if picture is None else Path(picture)
        if path and path.suffix.lower() not in (".png", ".jpg"):
            raise UserError(f"{path}: --picture must end in .png or .jpg.")
        if path and not is_free_for_picture(path):
            raise UserError(f"{path}: exists already, and is not an earlier check's picture. Choose another --picture.")
        footage = inspect_source(source)
        say_some([message for one in footage for message in (*one.unreadable, *one.recording.skipped)])
        summary = summary_text(footage)
        if path and save_check_picture(path, footage):
            summary += f"\nSaved {path}. Compare a distance in it with a tape measure."
        if any(one.fault for one in footage):
            say(summary)
        raise_faults(footage)
        each = tuple(map(figures, footage))
        overall = replace(
            max(each, key=lambda one: one.pairs),
            pairs=sum(one.pairs for one in each),
            row_error_px=max((one.row_error_px for one in each if one.row_error_px is not None), default=None),
            path_length_m=sum(one.path_length_m or 0 for one in each) or None,
        )
        return CheckResult(**vars(overall), recordings=each, summary=summary)
