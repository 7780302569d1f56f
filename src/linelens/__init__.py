"""Train a small vision model on your own line's images and run it at camera speed on a CPU."""

import importlib
import os
from typing import Any

# These libraries read the variables on import, so they are set before anything else of ours loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

__version__ = "0.4.0"

_HOMES = {
    "load": "linelens.runtime.model",
    "Model": "linelens.runtime.model",
    "Result": "linelens.runtime.result",
    "Finding": "linelens.runtime.result",
    "LinelensError": "linelens.core.errors",
    "train": "linelens.api",
    "evaluate": "linelens.api",
    "adjust": "linelens.api",
    "check": "linelens.api",
    "compare": "linelens.api",
}
__all__ = ["Finding", "LinelensError", "Model", "Result", "adjust", "check", "compare", "evaluate", "load", "train"]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'linelens' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
