"""To be deleted once the app imports these from their new places."""

from mgt_core.models.costs import LOADING_LOCK as LOADING
from mgt_core.models.costs import MODEL_COPY as LANE
from mgt_core.models.runtime import import_libraries

__all__ = ["LANE", "LOADING", "import_libraries"]
