"""Data sets: from users' files to records, and their audit and splits.

`loading` is the way in. `sources` finds the tables, `schema` interprets their columns, and `reading` makes records.
"""
