"""Pretrained models: finding their weights, loading them onto a device, and keeping them within the memory.

Running a model on texts is the job of `engine`.
"""
