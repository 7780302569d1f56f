"""Finds pretrained weights: the user's file, the cache, or a download that fails fast when offline."""

from pathlib import Path

from linelens.core.console import say
from linelens.core.errors import SettingsError

FILE_NAME = "model.safetensors"
ANSWER_WITHIN_S = 8


def fetch_weights(model: str, hub_id: str | None, local: str | None) -> Path:
    """The .safetensors file for a backbone. Pickled weights are never loaded."""
    import huggingface_hub as hub

    if local:
        if not Path(local).is_file() or Path(local).suffix != ".safetensors":
            raise SettingsError(f"--weights {local} is not a .safetensors file.")
        return Path(local)
    if not hub_id:
        raise SettingsError(f"{model} has no published weights. Give --weights FILE, or --set pretrained=false.")
    cached = hub.try_to_load_from_cache(hub_id, FILE_NAME)
    if isinstance(cached, str):
        return Path(cached)
    try:
        # One short request first: the download itself retries for minutes on a closed network.
        hub.get_hf_file_metadata(hub.hf_hub_url(hub_id, FILE_NAME), timeout=ANSWER_WITHIN_S)
        say(f"Downloading the pretrained weights {hub_id}, once.")
        return Path(hub.hf_hub_download(hub_id, FILE_NAME))
    except Exception as error:  # the hub's client raises its transport's errors as well as its own
        raise SettingsError(
            f"The pretrained weights of {model} are not on this PC, and the download failed ({type(error).__name__}).\n"
            f"Copy https://huggingface.co/{hub_id}/resolve/main/{FILE_NAME} here from a connected PC and add "
            f"--weights {FILE_NAME}, or train from scratch with --model compact."
        ) from error
