"""Finding an encoder's pretrained weights."""

from pathlib import Path

import huggingface_hub as hub
from safetensors import SafetensorError, safe_open

from fusedepth.errors import UserError

WEIGHTS = "model.safetensors"


def download(repository: str) -> Path:
    """A hub repository's weights. Raises `OSError` if they are neither cached nor reachable."""
    try:
        return Path(hub.hf_hub_download(repository, WEIGHTS))
    except Exception as error:  # the hub's client raises several libraries' errors
        raise OSError(str(error)) from error


def encoder_weights_file(encoder: str, local_file: str | None) -> str:
    if local_file:
        try:
            if not local_file.endswith(".safetensors"):  # timm would unpickle anything else
                raise SafetensorError
            safe_open(local_file, "pt")
        except (OSError, SafetensorError):
            raise UserError(f"{local_file}: not a readable .safetensors file.") from None
        return local_file

    import timm

    try:
        known = timm.get_pretrained_cfg(encoder)
    except RuntimeError:
        known = None
    if known is None or not known.hf_hub_id:
        raise UserError(f"timm has no pretrained weights for '{encoder}'. Check the name, or use --no-pretrained.")
    repository = known.hf_hub_id
    cached = hub.try_to_load_from_cache(repository, WEIGHTS)
    try:
        return cached if isinstance(cached, str) else str(download(repository))
    except OSError:
        raise UserError(
            f"Could not download the encoder's weights. Fetch https://huggingface.co/{repository}/resolve/main/"
            f"{WEIGHTS} on a machine with a network and pass --encoder-weights FILE, or use --no-pretrained."
        ) from None
