# One detector for Chinese, Russian, Indonesian and Arabic, with a threshold for each language.
#
#     mgt run examples/languages.yaml --data DATA
#
# DATA is a table with the columns text, label, lang and pair_id. Ours had 150 human and 150 ChatGPT texts in each
# language: the sample of M4 (Yuxia Wang et al.) in exp_langs/data of baoguangsheng/glimpse. docs/results.md gives the
# results.
format: 1
defaults:
  split: "6:1:3"
train:
  # Remove the precision on a processor that has no bfloat16.
  detector: spans:preset=multilingual,precision=bfloat16
  # 150 human texts of a language are too few to certify less. A rate of 0.01 takes about 750.
  fpr: 0.1
  out: languages/detector
evaluate:
  detectors: languages/detector
  by: lang
  out: languages/run
