"""Detectors that learn weights from labelled texts.

We follow the authors' code, as far as it does what their papers say. Every fine-tuned method uses AdamW with gradients
clipped at 1, and keeps the weights with the lowest validation loss. A backbone's own head is reset unless its labels
are human and machine. A checkpoint takes four times the size of the trained weights, until its run is saved. On a CPU,
a resumed training ends with the same weights as an undisturbed one.

The folders of `finetuned`, `longformer`, `greater`, `mpu` and `pecola` also load in `transformers`. Except for those
that mark sentences, each encoder reads only the first `max_tokens` tokens.

These are the AUROCs of `python -m benchmarks.trained`, on the OUTFOX essays that docs/results.md describes:

| Method | Backbone | Test AUROC |
|---|---|---|
| layout alone, by the audit | | 0.50 (0.49 to 0.51) |
| `finetuned` | DistilRoBERTa | 0.994 (0.988 to 0.999) |
| `longformer` | two layers with random weights | >0.999 (0.999 to 1.000) |
| `coco` | DistilRoBERTa | 0.995 (0.990 to 0.999) |
| `detective` | DistilRoBERTa | 0.998 (0.995 to 1.000) |
| `greater`, with `train_size=200` | DistilRoBERTa | 0.995 (0.990 to 0.999) |
| `mpu` | DistilRoBERTa | 0.992 (0.980 to 1.000) |
| `pecola`, with `train_size=200` | DistilRoBERTa | 0.991 (0.976 to 0.999) |
| `language-experts` | multilingual MiniLM | 0.992 (0.985 to 0.998) |
"""
