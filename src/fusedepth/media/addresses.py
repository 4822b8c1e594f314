"""What names a live source: `camera:N` or a URL."""

import re
from dataclasses import dataclass, field

from fusedepth.errors import UserError
from fusedepth.geometry.camera import Size

SCHEMES = ("rtsp", "rtsps", "http", "https")
_CAMERA = re.compile(r"camera:(\d{1,3})(?::([1-9]\d{0,4})x([1-9]\d{0,4}))?", re.IGNORECASE)
_URL = re.compile(r"([a-z][a-z\d+.-]+)://([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    name: str
    """For messages. Of a URL, only the scheme, host and port: cameras take passwords in paths and queries too."""
    url: str | None = field(default=None, repr=False)
    index: int = 0
    size: Size | None = None

    @property
    def stem(self) -> str:
        """For files."""
        return re.sub(r"[^\w.]+", "-", self.name.rpartition("/")[2]).strip("-.")


def address_of(source: object) -> Address | None:
    """None for anything else, such as a path."""
    if not isinstance(source, str):
        return None
    if source.lower().startswith("camera:"):
        if not (camera := _CAMERA.fullmatch(source)):
            raise UserError("A local camera is named like camera:0, or camera:0:1280x720 for frames of that size.")
        size = (int(camera[2]), int(camera[3])) if camera[2] else None
        return Address(f"camera:{camera[1]}", None, int(camera[1]), size)
    if not (url := _URL.fullmatch(source.strip())):
        return None
    scheme, host = url[1].lower(), url[2].rpartition("@")[2]
    if scheme not in SCHEMES:
        raise UserError(f"A URL's scheme must be one of: {', '.join(SCHEMES)}.")
    if "@" in url[3] or not _HOST.fullmatch(host):  # what seems to be the host may be part of the password
        raise UserError(
            "The URL's host is unclear. In a password, write / as %2F, ? as %3F and # as %23; "
            "after the host, write @ as %40."
        )
    return Address(f"{scheme}://{host}", f"{scheme}://{url[2]}{url[3]}")
