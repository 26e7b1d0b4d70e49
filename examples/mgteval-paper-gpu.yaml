# The protocol of the MGTEval paper (Li et al., arXiv:2604.25152) at its own size, with all 26 detectors:
#
#     mgt run examples/mgteval-paper-gpu.yaml --data DATA
#
# DATA holds at least 1,000 human texts of SemEval-2024 Task 8. The generator's weights take 16 GB in float32.
# We have checked this file with --dry-run, but have not run it.
format: 1
build:
  generator: Qwen/Qwen3-4B-Instruct-2507
  limit: 1000
  split: "8:1:1"
  drop_duplicates: true
  # tocsin needs 67 words.
  min_words: 70
  out: mgteval-paper-gpu/pairs
evaluate:
  data: mgteval-paper-gpu/pairs
  no_texts: true
  detectors:
    - likelihood
    - rank
    - log-rank
    - entropy
    - lrr
    - gltr
    - fast-detectgpt
    - lastde
    - lastde-pp
    - {name: binoculars, observer: EleutherAI/gpt-neo-125m, performer: EleutherAI/gpt-neo-125m}
    - {name: dna-detectllm, observer: EleutherAI/gpt-neo-125m, performer: EleutherAI/gpt-neo-125m}
    - detectgpt
    - npr
    - dna-gpt
    - tocsin
    - {name: raidar, rewriter: Qwen/Qwen3-4B-Instruct-2507}
    - openai-detector
    - simpleai
    - radar
    # RoBERTa-base is the default backbone, except where it is named.
    - finetuned:preset=mgteval
    - coco
    - {name: detective, model: FacebookAI/roberta-base}
    - {name: greater, model: FacebookAI/roberta-base}
    - mpu
    - {name: pecola, filler: google-t5/t5-small}
    - longformer
    # The control, which the paper lacks.
    - stylometric
  out: mgteval-paper-gpu/evaluation
