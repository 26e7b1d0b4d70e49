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
  confidence: 0.95
  detector: ngrams
