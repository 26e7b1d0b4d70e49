"""The commands that fit and check the shipped detectors. CONTRIBUTING.md says when to run them."""
