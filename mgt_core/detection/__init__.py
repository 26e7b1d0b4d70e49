"""From a detector's name to its verdict on a text.

`load` opens detectors, `score` runs them, `fit` and `certify` set thresholds, and `verdict` applies those.
"""
