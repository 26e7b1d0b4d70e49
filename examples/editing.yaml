# How often is a person's text flagged once a machine has edited it, from a few words to most of them?
#
#     mgt run examples/editing.yaml --data CORPUS
#
# CORPUS is a folder of public data sets, with a Parquet file for each. docs/default.md credits them, and
# docs/results.md gives the results. apt_eval is from ShoumikSaha/ai-polished-text, where five models polished each
# text. peer_reviews is from FLAIR-IISc/ai-in-peer-review.
format: 1
evaluate:
  task: editing
  each:
    # Eight strengths of polish. The thresholds are certified on the originals of the training split.
    - data: "{data}/apt_eval.parquet"
      ignore_split: true
      split: "4:1:5"
      fpr: 0.05
      detectors: [ngrams, stylometric]
      out: editing/graded
    # The default detector has learnt from those texts, so it is tested on others: reviews and their polished forms.
    - data: "{data}/peer_reviews.parquet"
      detectors: default
      out: editing/default
