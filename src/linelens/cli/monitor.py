"""`linelens monitor`."""

from pathlib import Path
from typing import Annotated

import typer

from linelens.cli import options
from linelens.core.errors import SettingsError, needs_extra


def monitor(
    model: Annotated[
        Path | None, typer.Argument(metavar="MODEL", help="The model file. Leave it out if --config lists products.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="SOURCE",
            help="A folder to watch, a video to replay, rtsp://HOST/PATH, http://HOST/PATH, usb:0, basler[:SERIAL] "
            "or genicam[:SERIAL]. Without one, images come by POST /predict.",
        ),
    ] = None,
    port: Annotated[int | None, typer.Option(help="Port of the page; 0 picks a free one. [default: 8000]")] = None,
    host: Annotated[str | None, typer.Option(help="Address of the page. Beyond 127.0.0.1, set LINELENS_TOKEN.")] = None,
    history: Annotated[Path | None, typer.Option(help="Folder of the history. [default: linelens-history]")] = None,
    config: Annotated[Path | None, typer.Option(help="TOML file for the PLC, MQTT, the camera and the rest.")] = None,
    rate: Annotated[float | None, typer.Option(help="Replay at this many frames a second.")] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Replay again and again.")] = False,
    replay: Annotated[bool, typer.Option("--replay", help="Play a folder's files instead of watching it.")] = False,
    once: Annotated[bool, typer.Option("--once", help="Replay once, then exit.")] = False,
    threads: options.Threads = None,
    bit_depth: options.BitDepth = None,
    bayer: options.Bayer = None,
) -> None:
    """Judge a camera's frames as they come, with a live page, a history, and verdicts for a PLC."""
    with needs_extra("line"):
        from linelens.line.config import load_config
        from linelens.line.service import run

    settings = load_config(
        config,
        source={
            "address": source,
            "rate": rate,
            "loop": loop or None,
            "replay": replay or once or None,
            "bit_depth": bit_depth,
            "bayer": bayer,
        },
        http={"host": host, "port": port},
        history={"folder": str(history.absolute()) if history else None},
    )
    if once and any(each.loop or not each.address for each in settings.sources):
        raise SettingsError("--once needs a video or a folder to replay, and no --loop.")
    raise typer.Exit(run(model, settings, threads=threads, until_ended=once))
