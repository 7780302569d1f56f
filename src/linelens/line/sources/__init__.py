"""Where the monitor's frames come from. A new kind is one subclass of Source and one branch of `open_source`."""

import re
from pathlib import Path

from linelens.core.errors import SettingsError, needs_extra
from linelens.frames.view import View
from linelens.line.config import SourceConfig
from linelens.line.history.store import History
from linelens.line.sources.base import Source, without_secrets
from linelens.line.sources.cameras import Rtsp, Usb
from linelens.line.sources.hot_folder import HotFolder
from linelens.line.sources.replay import Replay


def open_source(config: SourceConfig, history: History, view: View) -> Source:
    address = config.address
    if address.lower().startswith(("rtsp://", "rtsps://")):
        _refuse(config, "an RTSP stream", "rate", "loop", "replay", "trigger")
        return Rtsp(config, view)
    if re.fullmatch(r"usb:\d{1,3}|/dev/(video\d+|v4l/.+)", address):
        _refuse(config, "a USB camera", "loop", "replay", "trigger")
        return Usb(config, view)
    if re.fullmatch(r"basler(-emulator)?(:.+)?", address):
        _refuse(config, "a Basler camera", "loop", "replay")
        with needs_extra("basler"):
            from linelens.line.sources.basler import Basler
        return Basler(config, view)
    if "://" in address or not Path(address).exists():
        raise SettingsError(
            f"Cannot find the source {without_secrets(address)}. "
            "Name a folder, a file, rtsp://HOST/PATH, usb:0, basler or basler:SERIAL."
        )
    if Path(address).is_dir() and not (config.replay or config.rate or config.loop or config.trigger):
        return HotFolder(config, history, view)
    return Replay(config, history.folder, view)


def _refuse(config: SourceConfig, kind: str, *settings: str) -> None:
    for name in settings:
        if getattr(config, name):
            raise SettingsError(f"The setting `{name}` does not apply to {kind}.")
