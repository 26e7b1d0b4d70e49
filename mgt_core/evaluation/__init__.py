"""How well detectors do on labelled texts, clean and attacked.

`conditions` makes the test sets, `metrics` measures one detector on one of them, and the rest compare such results.
"""
