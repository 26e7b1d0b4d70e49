"""Runs models for detectors and attacks, shares each pass among all who need it, and caches the results.

`engine` and `scoring` are the ways in. They import torch only when a model has to run.
"""
