# Which parts of a mixed text does a detector mark, and how many human texts get a false mark?
#
#     mgt run examples/spans.yaml --data CORPUS
#
# CORPUS is a folder of public data sets, with a Parquet file for each. docs/default.md credits them, and
# docs/results.md gives the results. segmentation is from Mamba413/DetectLLMSegmentation. The test texts have about 480
# words, of which a machine wrote about 29%.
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
