"""The one error that users are meant to see."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


_OPTION = re.compile(r"(?<![^\s(])--(no-)?([a-z][a-z0-9]*(?:-[a-z]+)*)(?=[\s.,;:)]|$)")
_SWITCHES = (
    "allow_unfamiliar fisheye grey median_scaling one_camera overwrite post_process rectified resized swap".split()
)
_URL_SECRET = re.compile(r"\b((?:rtsp|rtmp|http)s?:[/\\]+)\S*[@=]\S*?(?=:?(\s|$))", re.IGNORECASE)
_KEYWORDS = {"pp": "post_process", "format": "formats"}


class UserError(Exception):
    """A mistake in the input. The message gives the file, the cause and the fix.

    Messages name options as the commands do. `in_python_words` turns them into keywords for Python's callers.
    """

    def __init__(self, message: str) -> None:
        message = _URL_SECRET.sub(r"\1...", message)  # a URL given in a path's place is quoted as one
        super().__init__(message)
        self.for_commands = message

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the library's own frames would bury the message."""
        return [f"{type(self).__name__}: {self}"]


def python_words(message: str, **keywords: str) -> str:
    """`--time-offset` becomes `time_offset=`. `keywords` has those that are named otherwise."""

    def keyword(option: re.Match[str]) -> str:
        name = option[2].replace("-", "_")
        name = (_KEYWORDS | keywords).get(name, name)
        return f"{name}={'False' if option[1] else 'True' if name in _SWITCHES else ''}"

    return _OPTION.sub(keyword, message)


@contextmanager
def in_python_words(**keywords: str) -> Iterator[None]:
    """Wraps each public function. The system's refusals, such as a full disk, are the user's to mend too."""
    try:
        yield
    except UserError as error:
        error.args = (python_words(error.for_commands, **keywords),)
        raise
    except OSError as error:
        raise UserError(str(error)) from error


def in_model_words() -> AbstractContextManager[None]:
    """The same for a loaded model's methods, which name the camera otherwise."""
    return in_python_words(focal="focal_px", calibration="camera")


def describe_invalid(error: "ValidationError") -> str:
    """One short line for settings that failed their checks."""
    reasons = {"unexpected_keyword_argument": "unknown key", "extra_forbidden": "unknown key"}
    return "; ".join(
        f"{'.'.join(map(str, item['loc']))}: {reasons.get(item['type'], item['msg'])}".removeprefix(": ")
        for item in error.errors()[:4]
    )


def require_extra(extra: str, *modules: str) -> None:
    if not all(find_spec(module) for module in modules):
        raise UserError(f"This needs the '{extra}' extra. In fusedepth's folder, run: pip install '.[{extra}]'")
