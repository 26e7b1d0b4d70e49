"""To be deleted once the app calls `tune_allocator`."""

from mgt_core.models.costs import tune_allocator


def share_one_heap() -> None:
    tune_allocator(serving=True)
