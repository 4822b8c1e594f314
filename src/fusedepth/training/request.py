"""What the user asked for."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fusedepth.recordings.source import Source
from fusedepth.training.config import Config


class Request(BaseModel, frozen=True):
    source: Source
    config: Config
    validation: Path | None = None
    """Footage to judge by, in place of a held-out share."""
    stated: tuple[str, ...] = ()
    """The settings that the user gave rather than the preset, as `flattened` names them."""

    def differences(self, earlier: "Request", plan: Config) -> list[str]:
        """What keeps this request from resuming the run that `earlier` began and that follows `plan`.

        A preset counts by its encoder alone, so a run outlives an upgrade that changes the preset.
        """
        now, before, planned = (flattened(one.model_dump()) for one in (self.config, earlier.config, plan))
        keys = sorted({"network.encoder", *self.stated, *earlier.stated})
        changed = [key for key, value in self.source if value != getattr(earlier.source, key)]
        changed += ["validation"] * (self.validation != earlier.validation)
        return changed + [key for key in keys if now[key] not in (before[key], planned[key])]


def flattened(settings: dict[str, Any]) -> dict[str, Any]:
    """{"loss": {"hints": 1}} -> {"loss.hints": 1}."""
    flat = {key: value for key, value in settings.items() if not isinstance(value, dict)}
    tables = ((name, table) for name, table in settings.items() if name not in flat)
    return flat | {f"{name}.{key}": value for name, table in tables for key, value in table.items()}
