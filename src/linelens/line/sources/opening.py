"""From an address to its source."""

from pathlib import Path

from linelens.core.errors import SettingsError
from linelens.frames.view import View
from linelens.line.config import SourceConfig
from linelens.line.history.store import History
from linelens.line.sources import CAMERA_TYPES, camera_type
from linelens.line.sources.base import Source, without_secrets
from linelens.line.sources.folder.hot_folder import HotFolder
from linelens.line.sources.replay import Replay


def open_source(config: SourceConfig, history: History, view: View) -> Source:
    address, shown = config.address, without_secrets(config.address)
    if kind := camera_type(address):
        for name in ("rate", "loop", "replay", "trigger", "part_id_pattern"):
            if getattr(config, name) and name not in kind.takes:
                raise SettingsError(f"The setting `{name}` does not apply to the camera {shown}.")
        return kind.load()(config, view)
    if "://" in address or not Path(address).exists():
        cameras = ", ".join(kind.example for kind in CAMERA_TYPES)
        raise SettingsError(f"Cannot find the source {shown}. Name a folder, a file or a camera: {cameras}.")
    if Path(address).is_dir() and not (config.replay or config.rate or config.loop or config.trigger):
        return HotFolder(config, history, view)
    if config.part_id_pattern:
        raise SettingsError("The setting `part_id_pattern` applies to a hot folder, not to a replay.")
    return Replay(config, history.folder, view)
