# Which family of generators wrote a text? Qwen is kept out of training, so its right answer is unknown.
#
#     mgt run examples/attribution.yaml --data CORPUS
#
# docs/tasks.md describes the folder CORPUS, and gives the results.
format: 1
evaluate:
  task: attribution
  data: "{data}/evobench.parquet"
  ignore_split: true
  split: "5:1:4"
  limit: 3000
  unknown: Qwen
  detectors:
    - {name: attribution-encoder, preset: cpu, by: family}
    - name: attribution-features
      by: family
      members:
        - likelihood:model=distilbert/distilgpt2
        - entropy:model=distilbert/distilgpt2
        - gltr:model=distilbert/distilgpt2
        - fast-detectgpt:model=distilbert/distilgpt2
        - stylometric
  out: attribution
