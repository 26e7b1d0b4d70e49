"""Detectors that learn no weights. Only their calibration and threshold are fitted.

A `raw` value has its authors' sign, and a score is always higher for machine text. Means are taken over every token but
the first, in nats. A long text is read whole, in windows of up to 1,024 tokens that overlap by a quarter. None of the
large models of `preset=paper` has been run here.

Where they depart from the papers:

- Tokens of equal probability share the better rank.
- A control token that a text spells out, such as `<|endoftext|>`, is ordinary text.
- Where the authors would divide by a spread of zero, or replace it by 1, the text is refused.
- Two models must share a vocabulary. A model that reads in both directions is refused.

`tests/detectors/zero_shot/test_reference.py` compares 16 texts of 31 to 291 tokens with scores from the authors' own
functions, in float32 on a CPU. Its reference file is not distributed, and the test skips without it.

| Detectors | Tolerance met |
|---|---|
| `likelihood`, `rank`, `log-rank`, `entropy`, `lrr`, `llm-deviation`, `mfd`, `s5` | 0.1% relative |
| `fast-detectgpt`, alone and with GPT-2 as the reference | 0.005 absolute |
| `binoculars`, `dna-detectllm` | 0.0005 absolute |
| `gltr` | one token in 290 |
| `lastde` | 6% on each text, and 1% at the median |
| `lastde-pp` | the mean of five seeds, within 0.35 plus a tenth of its size |
"""
