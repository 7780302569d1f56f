"""Saves the state of a fit, without pickle, so that a killed run resumes."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from linelens.core.files import replacing

Tensors = dict[str, Tensor]


def save_checkpoint(path: Path, sections: dict[str, Tensors], notes: dict[str, Any]) -> None:
    flat = {
        f"{section}/{name}": tensor.detach().cpu().contiguous().clone()
        for section, tensors in sections.items()
        for name, tensor in tensors.items()
    }
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as partial:
        safetensors.torch.save_file(flat, partial, {"notes": json.dumps(notes)})


def load_checkpoint(path: Path) -> tuple[dict[str, Tensors], dict[str, Any]] | None:
    """The sections and notes that were saved; None if there is no usable checkpoint."""
    sections: dict[str, Tensors] = {}
    try:
        with safetensors.safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118
                section, _, name = key.partition("/")
                sections.setdefault(section, {})[name] = file.get_tensor(key).clone()
            return sections, json.loads(file.metadata()["notes"])
    except (OSError, safetensors.SafetensorError):
        return None
