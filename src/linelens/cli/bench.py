"""`linelens bench`."""

from pathlib import Path
from typing import Annotated

import typer

from linelens.cli import options
from linelens.cli.output import show, show_json
from linelens.core.layout import counted, number

_RATES = {"from_memory": "decoded images", "from_files": "files to results", "decoding_alone": "decoding alone"}


def bench(
    model_file: options.ModelFile,
    source: Annotated[
        Path | None, typer.Argument(metavar="SOURCE", help="An image, video or folder.  [default: noise]")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.01, max=3600, metavar="S", help="Time for each figure.")] = 2.0,
    threads: options.Threads = None,
    bit_depth: options.BitDepth = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Measure latency and throughput on this PC."""
    from linelens.runtime import timing
    from linelens.runtime.model import load

    figures = timing.bench(load(model_file, threads=threads, device=device, bit_depth=bit_depth), source, seconds)
    if as_json:
        show_json(figures)
        return
    (height, width), latency = figures["image_hw"], figures["latency_ms"]
    lines = [
        f"Latency of one decoded {height}x{width} image, on one thread",
        f"  median            {latency['median']:.3f} ms (the network alone: {figures['network_alone_ms']:.3f} ms)",
        f"  99th percentile   {latency['p99']:.3f} ms",
        f"  slowest           {latency['max']:.3f} ms",
        f"Throughput on {counted(figures['threads'], 'thread')}",
        *(f"  {_RATES[name]:<18}{number(rate)} frames/s" for name, rate in figures["frames_per_s"].items()),
    ]
    show(line + "\n" for line in lines)
