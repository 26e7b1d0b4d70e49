"""Keeps libraries from fetching code from the Hub by themselves.

Where the package `kernels` is installed, importing GPT-Neo or bitsandbytes downloads and runs compiled kernels, and a
model's config can name more. Both libraries do without one that they cannot get.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from transformers.utils.import_utils import is_kernels_available

from mgt_core.models.lanes import LOADING


def _refuse(name: str, *given: Any, **options: Any) -> None:
    raise ValueError(f"it asks for the code of {name}, which runs only with --trust-remote-code.")


@contextmanager
def kept_out(trusted: bool = False) -> Iterator[None]:
    with LOADING:
        if trusted or not is_kernels_available():
            yield
            return
        # transformers holds on to the function that it finds when it is imported, so it comes first.
        with (
            mock.patch("transformers.integrations.hub_kernels.get_kernel_hub", _refuse),
            mock.patch("kernels.get_kernel", _refuse),
        ):
            yield
