# Its data was given from memory: put a file's name in place of null.
format: 1
train:
  data: null
  seed: 0
  device: auto
  dtype: float32
  no_cache: false
  min_words: 50
  defend: false
  ignore_split: false
  normalise_whitespace: false
  match_lengths: false
  drop_duplicates: false
  split: none
  fpr: 0.4
  confidence: 0.95
  bands:
  - 100
  worst_group: writer
  detector: stylometric
