"""Calibration, thresholds, metrics and intervals: arrays in, numbers out.

Labels are True for machine text, scores are higher for it, and a text is flagged above the threshold.
"""
