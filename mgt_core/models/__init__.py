"""Loading and running models. `engine` and `scoring` import torch only when a model has to run."""
