"""Loading and running models. `identity`, `engine` and `scoring` import torch only when a model has to run."""
