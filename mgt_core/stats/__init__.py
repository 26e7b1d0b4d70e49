"""Calibration, thresholds, metrics and intervals: arrays in, numbers out. docs/statistics.md gives the methods.

Labels are True for machine text, scores are higher for it, and a text is flagged above the threshold.
"""
