"""`predict` over an archive: shards judged on a Dask cluster's workers, resumable, and joined in order."""

import os
import shutil
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from linelens.core.errors import SettingsError
from linelens.frames.sources import file_batches, is_sequence
from linelens.jobs import Pool
from linelens.jobs.journal import job_key
from linelens.runtime.card import FileRule
from linelens.runtime.excerpt import Excerpt
from linelens.runtime.listing import Form, Listing
from linelens.runtime.model import Model, load
from linelens.runtime.result import Result
from linelens.runtime.rows import rows_file

STILLS_PER_SHARD = 1000
_SHARDS_AT_ONCE = 5000  # keeps the scheduler's load, and this process's memory, bounded


class Setup(Struct, frozen=True):
    """What all shards share."""

    model: Path
    checksum: str
    threads: int
    device: str
    bit_depth: int | None
    form: Form
    by_file: bool
    file_rule: FileRule
    base: Path
    """The folder that relative names start from."""
    folder: Path
    """Where finished shards wait."""
    bayer: str | None = None
    excerpt: Excerpt | None = None


class Shard(Struct, frozen=True):
    setup: Setup
    files: tuple[tuple[str, int, int], ...]
    """Names as the user gave them, with size and time of change, so that a changed file is judged again."""

    @property
    def path(self) -> Path:
        return self.setup.folder / job_key(judge_shard, self)


@lru_cache(maxsize=1)
def _model(setup: Setup) -> Model:
    model = load(setup.model, threads=setup.threads, device=setup.device, bit_depth=setup.bit_depth, bayer=setup.bayer)
    if model.checksum != setup.checksum or not setup.folder.is_dir():
        raise SettingsError(f"A worker does not see the same {setup.model} and {setup.folder}. Use shared storage.")
    return model


def judge_shard(shard: Shard) -> dict[str, int]:
    """Write a shard's rows to its own file, whole or not at all, and count their verdicts."""
    setup, model = shard.setup, _model(shard.setup)
    paths = [setup.base / name for name, _, _ in shard.files]
    for path, (_, size, _) in zip(paths, shard.files, strict=True):
        if size and not os.access(path, os.F_OK):
            raise SettingsError(f"A worker does not see {path}. Use shared storage; if the file is gone, run again.")
    names = {str(path): name for path, (name, _, _) in zip(paths, shard.files, strict=True)}

    def renamed(batch: list[Result]) -> list[Result]:
        for result in batch:
            result.file = names[result.file]
        return batch

    listing = Listing(replace(model.card, file_rule=setup.file_rule), setup.form, setup.by_file)
    loads = file_batches(map(str, paths), grey=model.grey, threads=model.threads)
    with rows_file(shard.path) as file:
        file.writelines(listing.text(map(renamed, model.judge_loads(loads, setup.excerpt))))
    return listing.verdicts


def _shards(setup: Setup, files: Iterator[Path]) -> Iterator[Shard]:
    """A video ends its shard, so that videos spread over the workers."""
    stamps = []
    for file in files:
        status = file.stat() if os.access(file, os.F_OK) else None
        stamps.append((str(file), status.st_size, status.st_mtime_ns) if status else (str(file), 0, 0))
        if len(stamps) == STILLS_PER_SHARD or is_sequence(file):
            yield Shard(setup, tuple(stamps))
            stamps = []
    if stamps:
        yield Shard(setup, tuple(stamps))


def cluster_text(
    model: Model,
    files: Iterator[Path],
    listing: Listing,
    *,
    cluster: str,
    folder: Path,
    threads: int,
    device: str,
    excerpt: Excerpt | None = None,
) -> Iterator[str]:
    """What `listing.text` would give for these files. `folder` keeps finished shards until the last is read."""
    rule, here = listing.card.file_rule, Path.cwd()
    setup = Setup(
        here / model.name,
        model.checksum,
        threads,
        device,
        model.bit_depth,
        listing.form,
        listing.by_file,
        rule,
        here,
        here / folder,
        model.bayer,
        excerpt,
    )
    shards = _shards(setup, files)
    with Pool(cluster=cluster, journal=folder / "journal.jsonl") as pool:
        while some := list(islice(shards, _SHARDS_AT_ONCE)):
            for shard, verdicts in zip(some, pool.map(judge_shard, some), strict=True):
                listing.verdicts.update(verdicts)
                with shard.path.open(encoding="utf-8", newline="") as file:
                    yield from file
    shutil.rmtree(folder)
