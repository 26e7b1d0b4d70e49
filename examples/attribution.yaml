# Which family of generators wrote a text? Qwen is kept out of training, so its right answer is unknown.
#
#     mgt run examples/attribution.yaml --data CORPUS
#
# CORPUS is a folder of public data sets, with a Parquet file for each. docs/default.md credits them, and
# docs/results.md gives the results. evobench is from innerfirexy/EvoBench, and has 26 versions of models from five
# families. Most of its texts are short.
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
