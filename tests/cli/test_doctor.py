"""`mgt doctor`, with a stand-in for NVIDIA's tool."""

import os

import pytest
import torch
from huggingface_hub import constants
from torch.torch_version import TorchVersion

import mgt_core
from mgt_core.contracts import InputError
from mgt_core.engine.engine import LocalEngine


@pytest.fixture
def computer(tmp_path, monkeypatch):
    def with_(driver, cuda, version="2.13.0"):
        if driver:
            (tool := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho 'GeForce RTX 3060, {driver}'\n")
            tool.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch, "__version__", TorchVersion(version))

    if os.uname().sysname != "Linux":
        pytest.skip("the stand-in is a shell script, and a Mac has a GPU of its own")
    return with_


@pytest.mark.parametrize(
    ("found", "advice"),
    [
        ((None, None), "No NVIDIA driver answers"),
        (("581.42", None, "2.13.0+cpu"), "torch==2.13.0 --index-url https://download.pytorch.org/whl/cu130"),
        (("581.42", None, "2.8.0+cpu"), "whl/cu126"),
        (("550.54.14", "13.0"), "needs CUDA 13, which driver 550 lacks"),
        (("550.54.14", "13.0"), "whl/cu126"),
        (("470.1", "13.0"), "update it to 525"),
        (("581.42", "13.0"), "reinstall the driver"),
    ],
)
def test_an_unused_gpu_gets_its_cause_and_fix_wherever_it_is_met(computer, mgt, monitor, events, found, advice):
    computer(*found)
    assert advice in mgt("doctor").out
    with pytest.raises(InputError, match=advice):
        LocalEngine(monitor, device="cuda")
    assert LocalEngine(monitor, device="cpu").device == "cpu"
    assert not events
    assert LocalEngine(monitor).device == "cpu"
    assert [advice in event.text for event in events] == ([True] if found[0] else [])


def test_a_gpu_that_a_variable_hides_is_named(computer, mgt, monkeypatch):
    computer("581.42", "13.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "hidden by CUDA_VISIBLE_DEVICES" in mgt("doctor").out


def test_it_lists_the_versions_the_cache_and_the_models(mgt, home, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    assert mgt("doctor").out.endswith("none\n")
    (snapshot := tmp_path / "hub/models--a--b/snapshots" / ("c" * 40)).mkdir(parents=True)
    (snapshot / "model.safetensors").write_bytes(bytes(2 * 10**6))
    said = mgt("doctor").out
    assert all(fact in said for fact in (f"torch {torch.__version__.partition('+')[0]}", str(home), "a/b: 2 MB"))
    assert mgt("--version").out == f"mgt {mgt_core.__version__}\n"
