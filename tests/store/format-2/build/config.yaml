# Its data was given from memory: put a file's name in place of null.
format: 1
build:
  data: null
  seed: 0
  device: auto
  dtype: float32
  no_cache: false
  min_words: 50
  ignore_split: false
  normalise_whitespace: false
  match_lengths: false
  drop_duplicates: false
  generator:
  - openai:stand-in@http://127.0.0.1:38933/v1
  max_words:
  - 300
  temperature:
  - 0.8
  top_p:
  - 0.95
  top_k:
  - 0
  repetition_penalty:
  - 1.0
  keep_prefix: false
  untrimmed: false
  concurrency: 4
  timeout: 120.0
  retries: 6
