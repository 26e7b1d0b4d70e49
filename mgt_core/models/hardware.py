"""Why a computer's GPU goes unused, and the command that puts it right."""

import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass

import torch

_OLDEST_DRIVER = {12: 525, 13: 580}
"""For each major version of CUDA."""
_WHEELS = {12: "cu126", 13: "cu130"}
_FIRST_WITH_CUDA_13 = "2.9"


@dataclass(frozen=True)
class NvidiaGpu:
    name: str
    driver: int


def nvidia_gpu() -> NvidiaGpu | None:
    """The first GPU that NVIDIA's driver reports, whatever torch makes of it."""
    if not (tool := shutil.which("nvidia-smi")):
        return None
    query = [tool, "--query-gpu=name,driver_version", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    found = re.match(r"(.+), (\d+)", done.stdout)
    return NvidiaGpu(found[1], int(found[2])) if found and not done.returncode else None


def why_unused(gpu: NvidiaGpu) -> str:
    """The cause and the fix, given that torch finds no CUDA device."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"The {gpu.name} is hidden by CUDA_VISIBLE_DEVICES={visible!r}: unset that variable."
    usable = [cuda for cuda, oldest in _OLDEST_DRIVER.items() if gpu.driver >= oldest]
    if not usable:
        return f"The {gpu.name} has driver {gpu.driver}, too old for torch: update it to {_OLDEST_DRIVER[12]} or later."
    built_for = int((torch.version.cuda or "0").partition(".")[0])
    if built_for in usable:
        return f"torch cannot start CUDA on the {gpu.name}, though its build suits the driver: reinstall the driver."
    cause = f"needs CUDA {built_for}, which driver {gpu.driver} lacks" if built_for else "is a build without CUDA"
    wheels = _WHEELS[max(usable) if torch.__version__ >= _FIRST_WITH_CUDA_13 else 12]
    wanted = f"torch=={torch.__version__.partition('+')[0]} --index-url https://download.pytorch.org/whl/{wheels}"
    command = f'"{sys.executable}" -m pip install --force-reinstall {wanted}'
    return f"The {gpu.name} is unused, as this torch {cause}. Run: {command}"


def why_no_gpu() -> str:
    """Why models run on the CPU, given that torch finds no other device."""
    if gpu := nvidia_gpu():
        return why_unused(gpu)
    if sys.platform == "darwin":
        return f"Apple's GPU needs Apple silicon, a Python for arm64 and a recent macOS. This is {platform.platform()}."
    return "No NVIDIA driver answers. If this computer has such a GPU, install its driver."
