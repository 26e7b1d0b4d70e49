"""Texts and data sets: reading, writing, measuring, splitting and pairing."""
