"""Starting Ray on this computer alone, or joining a cluster, with nothing reported or looked up."""

import logging
import os
import secrets
import sys
from typing import Any
from unittest import mock

from mgt_core.contracts import InputError

ADDRESS_VARIABLE = "RAY_ADDRESS"
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1", "RAY_BACKEND_LOG_LEVEL": "fatal"}
# Despite its name, the first keeps Ray to the loopback address on every system.
_ALONE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
_MANY_MACHINES = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"


def connect() -> Any:
    """The `ray` module, once it is connected. It reads these variables when it is imported."""
    address = os.environ.get(ADDRESS_VARIABLE, "")
    joins = address not in ("", "local")
    if address.startswith("ray://"):
        raise InputError(
            f"Ray Data does not run over {address}: set {ADDRESS_VARIABLE} to auto on a node, or HOST:PORT."
        )
    os.environ.update(_QUIET)
    if not joins and "ray" not in sys.modules:
        # Without a token of its own, Ray would write one into the user's folder.
        os.environ.update(_ALONE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)})
    import ray

    if ray.is_initialized():
        return ray
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if joins:
        try:
            ray.init(address, **options)
        except (ConnectionError, ray.exceptions.RayError) as error:
            raise InputError(f"Ray at {address} cannot be joined: {error} Check {ADDRESS_VARIABLE}.") from error
        return ray
    # Ray's API server asks the metadata addresses of three clouds where it runs, even with usage reports and the
    # dashboard off, and no setting stops it. Nothing here needs that server. Looking for TPUs would ask too.
    with mock.patch("ray._private.node.Node.start_api_server"), mock.patch(_MANY_MACHINES, False):
        ray.init("local", include_dashboard=False, resources={"TPU": 0}, **options)
    return ray
