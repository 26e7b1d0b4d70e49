format: 1
evaluate:
  data: synthetic.jsonl
  variants: 1
  attack_humans: false
  embedder: sentence-transformers/all-MiniLM-L6-v2
  perplexity_model: openai-community/gpt2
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
  no_texts: false
  detectors:
  - stylometric
  attacks:
  - typo
  similarity_floor: 0.8
  sensitivity: false
  base_rate: 0.02
