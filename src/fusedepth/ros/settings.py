"""The node's parameters."""

from typing import Literal

from pydantic import BaseModel, PositiveFloat


class Settings(BaseModel, frozen=True, extra="forbid"):
    """Each is the option of that name."""

    calibration: list[str] | str | None = None
    focal: PositiveFloat | None = None
    rectified: bool = False
    resized: bool = False
    allow_unfamiliar: bool = False
    max_depth: PositiveFloat = 80.0
    image_transport: Literal["raw", "compressed"] = "raw"
