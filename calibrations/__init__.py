"""The commands that fit and check the shipped detectors. docs/ensemble.md describes them."""
