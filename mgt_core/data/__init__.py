"""Data sets: from users' files to records, and their audit and splits.

`loading` is the way in. `sources` finds the tables, and `schema` tells which columns hold what. `drafts` takes each
text out of its row, and `reading` makes records once all labels and ids are known.
"""
