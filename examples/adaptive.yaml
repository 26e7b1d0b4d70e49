# How do new detectors, old ones and the default stand up to a paraphraser, and to an attacker who holds the default?
#
#     python -m examples.sample_corpus CORPUS sample.jsonl
#     mgt run examples/adaptive.yaml --data sample.jsonl
#
# CORPUS is the folder that the default detector was made from, and docs/default.md credits its sources.
# docs/results.md has the results. The models and the tuning are scaled down to two cores.
format: 1
attack:
  attacks: [typo, synonym, paraphrase-llm, "best-of:runs=16", guided-paraphrase]
  batch_size: 64
  out: adaptive/attacked.jsonl
train:
  detector: ngrams
  attacks: [typo, synonym]
  fpr: 0.05
  out: adaptive/hardened-ngrams
evaluate:
  data: adaptive/attacked.jsonl
  detectors:
    - default
    - likelihood
    - fast-detectgpt
    - binoculars
    - openai-detector
    - irm
    - diveye
    - adadetectgpt
    - repreguard
    - imbd
    - ddl:epochs=2
    - ngrams
    - adaptive/hardened-ngrams
  fpr: 0.05
  worst_case: true
  out: adaptive/results
