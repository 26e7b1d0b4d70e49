"""IMGTB's and MGT-Eval's commands and files, translated into a study for `mgt compat`. Nothing else knows of them.

`imgtb` and `mgt_eval` each have a function `translate`, which gives a `translation.Translation`.
"""
