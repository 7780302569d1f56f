"""The rules for passing: `--good` and `--limit`."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from linelens.core.errors import SettingsError, did_you_mean
from linelens.core.targets import Target
from linelens.core.text import name_key
from linelens.data.listing import some
from linelens.data.tables import column_key


def with_rules(targets: Sequence[Target], good: Sequence[str], limits: Sequence[str]) -> tuple[Target, ...]:
    """Apply entries of `--good [TARGET=]A,B` and `--limit TARGET=LOW:HIGH`. Raises SettingsError."""
    ruled = {column_key(target.name): target for target in targets}
    for entry in [good] if isinstance(good, str) else good:
        target = _with_good(list(ruled.values()), entry)
        ruled[column_key(target.name)] = target
    limited = set()
    for entry in [limits] if isinstance(limits, str) else limits:
        target = _with_limit(list(ruled.values()), entry)
        if target.name in limited:
            raise SettingsError(f"--limit names {target.name} twice. Give both ends at once: {target.name}=LOW:HIGH.")
        limited.add(target.name)
        ruled[column_key(target.name)] = target
    return tuple(ruled.values())


def _named(targets: Sequence[Target], name: str, option: str) -> Target:
    for target in targets:
        if column_key(target.name) == column_key(name):
            return target
    names = [target.name for target in targets]
    raise SettingsError(
        f"{option}: there is no target {name!r}.{did_you_mean(name, names)} Targets: {some(names, 20)}."
    )


def _classes_in(target: Target, text: str) -> set[str] | None:
    """The classes that `text` lists, if the target has them all. A class's name may itself hold a comma."""
    classes = {name_key(name): name for name in target.classes}
    keys = [name_key(text)] if name_key(text) in classes else [name_key(name) for name in text.split(",")]
    return {classes[key] for key in keys} if all(key in classes for key in keys) else None


def _with_good(targets: Sequence[Target], entry: str) -> Target:
    candidates, text = [target for target in targets if target.is_class], entry
    if "=" in entry and not any(_classes_in(target, entry) for target in candidates):
        name, _, text = entry.partition("=")
        candidates = [target for target in [_named(targets, name, "--good")] if target.is_class]
    if not candidates:
        raise SettingsError(f"--good {entry} needs a class target. For a value, use --limit TARGET=LOW:HIGH.")
    fitting = [(target, chosen) for target in candidates if (chosen := _classes_in(target, text))]
    if not fitting:
        classes = {name_key(name): name for target in candidates for name in target.classes}
        unknown = next((name.strip() for name in text.split(",") if name_key(name) not in classes), None)
        problem = "these classes belong to different targets; give --good once for each."
        if unknown is not None:
            problem = f"there is no class {unknown!r}.{did_you_mean(unknown, classes.values())}"
        choices = " ".join(f"{target.name} has: {some(target.classes, 30)}." for target in candidates)
        raise SettingsError(f"--good {entry}: {problem} {choices}")
    if len(fitting) > 1:
        options = " or ".join(f"--good {target.name}={text}" for target, _ in fitting)
        raise SettingsError(f"--good {entry} fits several targets. Say which: {options}.")
    target, chosen = fitting[0]
    good = tuple(name for name in target.classes if name in chosen or name in target.good)
    return replace(target, good=good)


def _with_limit(targets: Sequence[Target], entry: str) -> Target:
    malformed = SettingsError(
        f"--limit {entry}: expected TARGET=LOW:HIGH in plain numbers, such as power_w=1800:2200, or power_w=:2200."
    )
    name, equals, span = entry.rpartition("=")
    if not equals:
        raise malformed
    target = _named(targets, name, "--limit")
    if target.is_class:
        raise SettingsError(f"--limit {entry}: {target.name} is a class. Name its good classes with --good.")
    try:
        low, high = (float(end) if end.strip() else None for end in span.split(":"))
    except ValueError:
        raise malformed from None
    ends = [end for end in (low, high) if end is not None]
    if not ends or not all(map(math.isfinite, ends)):
        raise malformed
    if len(ends) == 2 and (ends[0] > ends[1] if target.count else ends[0] >= ends[1]):
        raise SettingsError(f"--limit {entry}: the lower limit must come first, and be below the upper one.")
    return replace(target, low=low, high=high)
