"""Detectors that learn no weights. Only their calibration and threshold are fitted."""
