"""Fine-tuning. A detector supplies a `Recipe` with its settings and a `Learner` with its loss; `loop` trains them all.

Only `settings` and `recipe` can be imported without torch.
"""
