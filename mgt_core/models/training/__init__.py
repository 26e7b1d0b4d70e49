"""The one training loop, and what a method supplies to it. Only `recipe` can be imported without torch."""
