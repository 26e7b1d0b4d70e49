"""Detectors that learn weights from labelled texts."""
