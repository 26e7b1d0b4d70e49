"""The one training loop, and what a detector supplies to it: a recipe of settings, and a learner with its loss.

Only `recipe` can be imported without torch.
"""
