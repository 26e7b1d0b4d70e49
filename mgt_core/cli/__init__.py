"""The `mgt` command: `commands` turns a verb's options into a call of the library, and `output` prints the result.

Results go to standard output, and progress and warnings to standard error. A command exits with 2 for bad input, 1 when
the system fails, and 130 when it is interrupted. If one of several detectors fails, the others' results are given
first, and it then exits with 2.

| Variable | Meaning |
|---|---|
| `MGT_HOME` | the folder of the cache and the workspace; by default `mgt-lab` in your user data folder |
| `MGT_CACHE_GB` | the cache's size limit; by default 5 |
| `MGT_MODEL_MEMORY_GB` | the memory for idle models that stay loaded; by default half of the device's |
| `MGT_TRUSTED_SERVERS` | addresses, joined by commas, that a study or someone else's detector may send texts to |
| `MGT_DETECTORS` | trained folders or `hf:` ids, joined by commas, that the app offers to everyone |
| `MGT_APP_USER`, `MGT_APP_PASSWORD` | the app's login |
| `OPENAI_API_KEY`, `OPENAI_BASE_URL` | the key and the address for `openai:MODEL` |
| `MGT_API_KEY` | the key for `openai:MODEL@URL` |
| `GPTZERO_API_KEY` | the key for `gptzero` |
| `RAY_ADDRESS`, `MGT_SHARDS` | a Ray cluster, and the folder that its nodes share |
"""

from mgt_core.cli.commands import main, make_cli

__all__ = ["main", "make_cli"]
