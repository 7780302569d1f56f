"""`linelens explain`."""

from collections import Counter

import typer

from linelens.cli import options
from linelens.cli.output import tally, with_progress
from linelens.core.console import say


def explain(
    model_file: options.ModelFile,
    sources: options.Sources,
    out: options.OutFolder,
    threads: options.Threads = None,
    bit_depth: options.BitDepth = None,
    bayer: options.Bayer = None,
) -> None:
    """Draw where the model looked: heat maps, agents' paths, findings."""
    from linelens.runtime.explain_files import explain_files
    from linelens.runtime.model import load

    model = load(model_file, threads=threads, bit_depth=bit_depth, bayer=bayer)
    verdicts: Counter[str] = Counter()
    for result in with_progress(explain_files(model, sources, out), verdicts, "frame"):
        verdicts[result.verdict] += 1
        if result.verdict == "fault" and verdicts["fault"] <= 10:
            say(f"Fault: {result.file}: {result.reason}")
    say(f"{tally(verdicts, 'frame')}. The pictures and findings.csv are in {out}.")
    if verdicts["fault"]:
        raise typer.Exit(1)
