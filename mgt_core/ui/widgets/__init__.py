"""The controls that several tabs use."""
