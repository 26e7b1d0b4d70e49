# How much does a detector lose on a domain that it was not fitted on?
#
#     mgt run examples/leave-out.yaml --data CORPUS
#
# CORPUS is a folder of public data sets, with a Parquet file for each. docs/default.md credits them, and
# docs/results.md gives the results. adadetectgpt is from Mamba413/AdaDetectGPT.
format: 1
evaluate:
  data: "{data}/adadetectgpt.parquet"
  ignore_split: true
  normalise_whitespace: true
  split: "5:2:3"
  leave_out: domain
  threshold: youden
  detectors: [ngrams, stylometric]
  out: leave-out
