"""Detectors that others have made: published classifiers, paid services, and scores computed elsewhere."""
