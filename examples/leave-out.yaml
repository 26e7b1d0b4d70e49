# How much does a detector lose on a domain that it was not fitted on?
#
#     mgt run examples/leave-out.yaml --data CORPUS
#
# docs/tasks.md describes the folder CORPUS, and gives the results.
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
