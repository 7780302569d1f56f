"""Where and at what precision training runs."""

import ctypes
import platform

import torch
from torch import nn

from linelens.core.errors import SettingsError


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, number = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (number or "0").isdecimal()):
        raise SettingsError(f"--device {name!r} is not auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise SettingsError(f"--device {name} is not present: PyTorch sees {torch.cuda.device_count()} CUDA devices.")
    return torch.device(name)


def mixed_precision(network: nn.Module, device: torch.device) -> torch.autocast:
    """bfloat16 where it is faster. It has float32's range, so gradients need no scaling."""
    if device.type == "cuda":
        faster = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        depthwise = any(isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in network.modules())
        faster = torch.cpu._is_avx512_bf16_supported() and not depthwise
    return torch.autocast(device.type, torch.bfloat16, enabled=faster)


def reuse_memory() -> None:
    """Have glibc keep freed blocks. It would map and clear every large tensor anew, a sixth of a backbone's step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for parameter in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(parameter, 256 * 2**20)
