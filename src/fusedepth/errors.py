"""The one error that users are meant to see."""

from importlib.util import find_spec

from pydantic import ValidationError


class UserError(Exception):
    """A mistake in the input. The message gives the file, the cause and the fix."""


def describe_invalid(error: ValidationError) -> str:
    """One short line for settings that failed their checks."""
    reasons = {"unexpected_keyword_argument": "unknown key", "extra_forbidden": "unknown key"}
    return "; ".join(
        f"{'.'.join(map(str, item['loc']))}: {reasons.get(item['type'], item['msg'])}".removeprefix(": ")
        for item in error.errors()[:4]
    )


def require_extra(extra: str, *modules: str) -> None:
    if not all(find_spec(module) for module in modules):
        raise UserError(f"This needs the '{extra}' extra. In fusedepth's folder, run: pip install '.[{extra}]'")
