"""`linelens predict`."""

import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from linelens.cli import options
from linelens.cli.output import show, tally, with_progress
from linelens.core.console import say
from linelens.core.errors import SettingsError
from linelens.core.files import check_output


def predict(
    model_file: options.ModelFile,
    sources: options.Sources,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="FILE", help="A .csv or .jsonl file.  [default: a table, or CSV in a pipe]"
        ),
    ] = None,
    per: Annotated[Literal["frame", "file"], typer.Option(help="A row per frame, or one verdict per video.")] = "frame",
    min_run: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Bad frames in a row that decide a video.  [default: the model's]"),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw each video's targets against time, into this folder.")
    ] = None,
    fps: Annotated[
        float | None, typer.Option(metavar="RATE", help="Frames a second as recorded.  [default: the file's]")
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="AT", help="Leave out each video's run-in, before frame 100 or time 0.5s.")
    ] = None,
    end: Annotated[
        str | None,
        typer.Option(metavar="AT", help="The last frame or time that counts. -100 leaves out the last 100 frames."),
    ] = None,
    threads: options.Threads = None,
    bit_depth: options.BitDepth = None,
    bayer: options.Bayer = None,
    device: options.Device = "cpu",
    cluster: options.Cluster = None,
) -> None:
    """Judge images and videos. Exits with 1 if any input was a fault."""
    from msgspec.structs import replace

    from linelens.frames.sources import find_files
    from linelens.runtime.excerpt import parse_excerpt
    from linelens.runtime.listing import Form, Listing
    from linelens.runtime.model import load
    from linelens.runtime.rows import rows_file

    started = time.monotonic()
    form: Form = "table" if sys.stdout.isatty() else "csv"
    if out:
        if out.suffix.lower() not in (".csv", ".jsonl"):
            raise SettingsError(f"The output {out} must end in .csv or .jsonl.")
        form = "csv" if out.suffix.lower() == ".csv" else "jsonl"
        check_output(out, [model_file, *sources, *(source / "labels.csv" for source in sources)])
    if cluster and (plot or not out):
        raise SettingsError("--cluster needs -o FILE on storage that the workers share, and cannot --plot.")
    excerpt = parse_excerpt(fps, start, end)
    model = load(model_file, threads=threads, device="cpu" if cluster else device, bit_depth=bit_depth, bayer=bayer)
    card = replace(model.card, file_rule=replace(model.card.file_rule, min_run=min_run or model.card.file_rule.min_run))
    listing = Listing(card, form, by_file=per == "file")

    if cluster and out:
        from linelens.runtime.archive import cluster_text

        folder = out.with_name(f"{out.name}.shards")
        files = find_files(sources)
        text = cluster_text(
            model, files, listing, cluster=cluster, folder=folder, threads=threads or 1, device=device, excerpt=excerpt
        )
    elif plot:
        from linelens.evaluation.timeline import plotting
        from linelens.runtime.names import OutputNames

        text = listing.text(plotting(model.batches(sources, excerpt=excerpt), card, OutputNames(plot, sources)))
    else:
        text = listing.text(model.batches(sources, excerpt=excerpt))

    if out:
        with rows_file(out) as file:
            file.write(listing.header)
            file.writelines(with_progress(text, listing.verdicts, per))
    else:
        show([listing.header])
        show(text)
    say(f"{tally(listing.verdicts, per)}, in {time.monotonic() - started:.1f} s." + (f" Wrote {out}." if out else ""))
    if listing.verdicts["fault"]:
        raise typer.Exit(1)
