"""Every training setting, and how options, a TOML file and a recipe combine."""

import os
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from linelens.core.errors import SettingsError, did_you_mean
from linelens.core.files import StrPath
from linelens.core.toml import read_toml
from linelens.networks.options import Count, NetworkOptions, Share
from linelens.training.recipes import RECIPES

Positive = Annotated[float, Meta(gt=0, lt=1e9)]
Side = Annotated[int, Meta(ge=16, le=65536)]
Offset = Annotated[int, Meta(ge=0)]


class Settings(NetworkOptions, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None leaves the choice to the family or to the data."""

    recipe: str | None = None
    """A named set of settings: `weld-paper` or `casting-paper`."""
    targets: tuple[str, ...] | None = None
    """The table's columns to learn; `name:class` or `name:value` overrides the kind."""
    group: str | None = None
    """The column whose equal values must stay on one side of a split."""
    good: tuple[str, ...] = ()
    """The classes that may pass, as `A,B` or `TARGET=A,B`."""
    all_good: bool = False
    """Every image shows a good part."""
    encoding: str | None = None
    """The code page of a table that is not UTF-8, such as `cp1252`."""
    allow: tuple[str, ...] = ()
    """Findings that may pass, as `CLASS:KEY=MAX,...` with the keys `count`, `length` and `area`."""
    mm_per_pixel: Positive | None = None
    """The side of a source pixel, so that findings are measured in millimetres."""
    limit: tuple[str, ...] = ()
    """Limits on values, as `TARGET=LOW:HIGH`; either end may be empty."""
    max_escape: Annotated[float, Meta(gt=0, lt=1)] | None = None
    """The share of bad parts that may pass, with 95% confidence."""
    min_run: Count | None = None
    """Consecutive frames that decide a video's verdict; by default, fitted to the good videos."""
    max_share: Share | None = None
    """A larger share of a video's frames decides it too."""
    roi: tuple[Offset, Offset, Side, Side] | None = None
    """The crop, as X,Y,W,H in source pixels."""
    ignore: str | None = None
    """An image that is white over the region to leave out."""
    size: tuple[Side, Side] | None = None
    """The network's input, as HxW. Raise it if the smallest defect vanishes on resizing."""
    scale: Annotated[float, Meta(gt=0, le=16)] | None = None
    """The factor by which the patch model resizes images of mixed sizes."""
    full_size: bool = False
    """Without a `size`, use the images' own."""
    channels: Literal[1, 3] | None = None
    """1 turns colour into grey."""
    bit_depth: Annotated[int, Meta(ge=8, le=16)] | None = None
    """The bits that 16-bit files really use."""
    bayer: str | None = None
    """The pattern of raw Bayer frames: `rggb`, `bggr`, `grbg` or `gbrg`."""
    use_masks: bool = True
    """Learn where defects are from the masks, when there are any."""
    split: Literal["group", "frame"] = "group"
    """`frame` is the weld paper's random split, which flatters a model."""
    folds: Count | None = None
    """Folds of cross-validation; 1 holds out one validation set instead."""
    max_frames: Annotated[int, Meta(ge=16)] | None = None
    """Train on a random sample of at most this many frames."""
    minutes: Positive | None = None
    """The time budget; 10 for `auto`."""
    max_latency: Positive | None = None
    """Milliseconds per image, on one thread of this PC, that the model must not exceed."""
    epochs: Count | None = None
    """Passes over the training images."""
    steps: Count | None = None
    """The exact number of steps, which overrides `epochs`."""
    batch_size: Annotated[int, Meta(ge=2)] | None = None
    """Images per step."""
    learning_rate: Positive | None = None
    """The highest learning rate."""
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    """`adam` and `sgd` have no weight decay."""
    schedule: Literal["decay", "constant"] = "decay"
    """`decay` warms up, holds, then falls to zero."""
    oversample: bool = True
    """Show rare classes as often as common ones."""
    hard_repeats: Count | None = None
    """Show the images whose class is still hard to tell up to this many times as often."""
    augment: Literal["safe", "strong", "no-flips", "weld-paper", "none"] | None = None
    """`safe` uses the flips, shifts and changes of light that leave these labels true; `strong` doubles them."""
    value_loss: Literal["absolute", "squared"] | None = None
    """`absolute` is swayed less by wrong labels; `squared`, for videos and limits, heeds rare extremes."""
    balance: Annotated[float, Meta(ge=-6, le=6)] | Literal["pso"] = 0.0
    """A in the loss 10^A * class loss + value loss, or `pso` to search for it."""
    pso_particles: Count = 5
    """Particles in the swarm."""
    pso_iterations: Count = 30
    """Rounds of the search."""
    pso_fitness: Literal["validation", "training"] = "validation"
    """`training` scores a whole epoch on its own data, as the weld paper does."""
    teacher: bool | None = None
    """Guide agents by the heat maps of a quickly trained `compact` network, unless there are many masks."""
    watch_epochs: bool = False
    """Score the validation images after every epoch, however short."""
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    """Fixes the split, the augmentation and the initial weights."""
    device: str = "auto"
    """`cpu`, `cuda` or `cuda:N`; `auto` takes CUDA when present."""
    threads: Count | None = None
    """CPU threads; all cores by default."""
    cluster: str | None = None
    """The address of a Dask scheduler for the PSO trials."""


_SEPARATORS = {"targets": ",", "roi": ",", "size": "[xX×,]"}  # noqa: RUF001


def _plain(key: str, value: Any) -> Any:
    """Accept the command line's spellings from Python and TOML too."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if key == "size" and re.fullmatch(r"\d+", str(value)):
        return value, value
    if not isinstance(value, str):
        return value
    if key in _SEPARATORS:
        return [part.strip() for part in re.split(_SEPARATORS[key], value)]
    if key == "balance" and re.fullmatch(r"[-+]?[\d.]+", value):
        return msgspec.convert(value, float, strict=False)
    return [value] if key in ("good", "limit", "allow") else value


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """`--set KEY=VALUE` options as a dict."""
    pairs = [text.partition("=") for text in assignments]
    for key, equals, _ in pairs:
        if not equals:
            raise SettingsError(f"--set takes KEY=VALUE, not {key!r}.")
        if key.strip() in ("data", "out", "config", "report", "from", "start_from"):
            raise SettingsError(f"{key} is not a setting. See linelens train --help.")
    return {key.strip().replace("-", "_"): value for key, _, value in pairs}


def resolve_settings(
    config: StrPath | None = None, inherited: dict[str, Any] | None = None, /, **given: Any
) -> Settings:
    """Settings from options, which override a TOML file, which overrides its recipe and what is `inherited`.

    None means not given.
    """
    chosen = (read_toml(config) if config else {}) | {key: value for key, value in given.items() if value is not None}
    recipe = chosen.get("recipe")
    if recipe is not None and str(recipe) not in RECIPES:
        raise SettingsError(f"There is no recipe {recipe!r}. Choose from: {', '.join(RECIPES)}.")
    values = {}
    kinds = {field.name: field.type for field in msgspec.structs.fields(Settings)}
    for key, value in ((inherited or {}) | RECIPES.get(str(recipe), {}) | chosen).items():
        if key not in kinds:
            raise SettingsError(f"There is no setting {key!r}.{did_you_mean(key, kinds)}")
        try:
            values[key] = msgspec.convert(_plain(key, value), kinds[key], strict=False)
        except msgspec.ValidationError as error:
            form = {"size": " Write it as HxW.", "roi": " Write it as X,Y,W,H."}.get(key, "")
            raise SettingsError(f"The setting {key} cannot be {value!r}: {error}.{form}") from error
    return Settings(**values)
