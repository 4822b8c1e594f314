"""List files, in monodepth's form (`left-path right-path`) or monodepth2's (`date/drive frame l|r`)."""

import re
import shlex
from functools import cache
from pathlib import Path

from fusedepth.errors import UserError
from fusedepth.files import read_text
from fusedepth.media.images import IMAGE_SUFFIXES, images_in

MAX_LIST_BYTES = 256 << 20
_DRIVE_LINE = re.compile(r"(.+?)[\s,;]+(\d+)[\s,;]+([lr])", re.IGNORECASE)
_FIRST_PATH_END = re.compile(rf"({'|'.join(map(re.escape, IMAGE_SUFFIXES))})[\s,;]+", re.IGNORECASE)


def read_list(path: Path, root: Path) -> list[tuple[Path, Path | None]]:
    """Each line's left and right frame, under `root`. The files need not exist."""

    @cache
    def by_stem(folder: Path) -> dict[str, Path]:
        return {image.stem: image for image in images_in(folder)}

    def located(name: str) -> Path:
        # The lists in circulation name .jpg where KITTI ships .png.
        listed = root / name.strip("\"'")
        return listed if listed.exists() else by_stem(listed.parent).get(listed.stem, listed)

    frames: list[tuple[Path, Path | None]] = []
    for number, raw in enumerate(read_text(path, MAX_LIST_BYTES).splitlines(), 1):
        line = raw.strip(" \t,;").replace("\\", "/")
        if not line or line.startswith("#"):
            continue
        if drive := _DRIVE_LINE.fullmatch(line):
            names = [f"{drive[1]}/image_0{camera}/data/{int(drive[2]):010d}.png" for camera in (2, 3)]
        elif line.startswith('"') and line.count('"') % 2 == 0:
            names = shlex.split(re.sub(r'"\s*[,;]', '" ', line))
        else:
            names = _FIRST_PATH_END.sub(r"\1\n", line).split("\n")
        if len(names) > 2 or not all(Path(name).suffix.lower() in IMAGE_SUFFIXES for name in names):
            raise UserError(
                f"{path}, line {number}: expected 'left-image right-image' or 'date/drive frame l', "
                f"but found '{raw[:80]}'."
            )
        frames.append((located(names[0]), located(names[1]) if len(names) == 2 else None))
    if not frames:
        raise UserError(f"{path}: the list is empty.")
    return frames
