# One detector for Chinese, Russian, Indonesian and Arabic, with a threshold for each language.
#
#     mgt run examples/languages.yaml --data DATA
#
# DATA holds human and machine texts with a column lang. docs/languages.md names ours, and gives the results.
format: 1
defaults:
  split: "6:1:3"
train:
  detector: spans:preset=multilingual
  # 150 human texts of a language are too few to certify less. A rate of 0.01 takes about 650 in training.
  fpr: 0.1
  out: languages/detector
evaluate:
  detectors: languages/detector
  attacks: typo
  by: lang
  out: languages/run
