# Which parts of a mixed text does a detector mark, and how many human texts get a false mark?
#
#     mgt run examples/spans.yaml --data CORPUS
#
# docs/tasks.md describes the folder CORPUS, and gives the results.
format: 1
evaluate:
  task: spans
  data: "{data}/segmentation.parquet"
  ignore_split: true
  # Its human texts are much longer than its mixed ones, and have other line breaks.
  match_lengths: true
  normalise_whitespace: true
  split: "4:2:6"
  limit: 260
  detectors:
    - default
    - ngrams
    # These two give one score for a text, so they are fitted on sliding windows.
    - fast-detectgpt:model=distilbert/distilgpt2
    - stylometric
  out: spans
