"""From whatever the user names as data to a data set."""

import itertools
from dataclasses import replace
from typing import Any

from mgt_core.contracts import InputError, Monitor
from mgt_core.data import cleaning
from mgt_core.data.dataset import Dataset
from mgt_core.data.formats.decoding import UnreadableFile
from mgt_core.data.formats.rows import Table
from mgt_core.data.options import ReadOptions
from mgt_core.data.reading import Reading
from mgt_core.data.sources import Data, Finder, name_of
from mgt_core.data.spilling import Spool
from mgt_core.store.files import home


def load_data(data: Data, *, monitor: Monitor | None = None, **options: Any) -> Dataset:
    """Read files, folders, `hf:owner/name`, `"example"`, a table or records; a list of them is one data set.

    The keywords are `ReadOptions`' fields. Rows that cannot be read are listed in the result's `skipped`.
    docs/data.md describes the formats.
    """
    return load(data, ReadOptions.create("load_data", **options), monitor or Monitor())


def load(data: Data, options: ReadOptions, monitor: Monitor) -> Dataset:
    if not isinstance(data, Dataset) or options.assume or options.ignore_split:
        reading = Reading(data, options, monitor, spool := Spool(home()))
        data = Dataset(reading.name, spool.keep(reading), reading.shape, reading.skipped, reading.warnings)
    return cleaning.clean(data, options)


def first_table(data: Data, options: ReadOptions, rows: int) -> Table:
    """The first table that can be opened, cut to this many rows."""
    for table in Finder(options, lambda warning: None).tables(data):
        try:
            return replace(table, rows=list(itertools.islice(table.rows, rows)), optional=False)
        except UnreadableFile:
            if not table.optional:
                raise
    raise InputError(f"{name_of(data)} holds no file that can be read: check its files.")
