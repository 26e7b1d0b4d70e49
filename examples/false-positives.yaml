# Does a threshold that is certified at 1% false positives keep that rate on other human texts?
#
#     mgt run examples/false-positives.yaml --data DATA
#
# docs/results.md names the files that the folder DATA must hold, and gives the results.
format: 1
evaluate:
  detectors: [likelihood, rank, log-rank, entropy, lrr, fast-detectgpt, lastde, stylometric]
  no_texts: true
  each:
    # Certified on half of a sample from seven domains, and tested on the other half.
    - data: "{data}/humans"
      limit: 1300
      split: "1:0:1"
      fpr: 0.01
      out: false-positives/same-domains
    # The same thresholds, on two groups of writers.
    - data: "{data}/fairness/essays.jsonl"
      by: writer
      detectors:
        - false-positives/same-domains/detectors/likelihood
        - false-positives/same-domains/detectors/rank
        - false-positives/same-domains/detectors/log-rank
        - false-positives/same-domains/detectors/entropy
        - false-positives/same-domains/detectors/lrr
        - false-positives/same-domains/detectors/fast-detectgpt
        - false-positives/same-domains/detectors/lastde
        - false-positives/same-domains/detectors/stylometric
      out: false-positives/writers
    # Certified on six domains, and tested on the seventh.
    - data: "{data}/humans/wikipedia.jsonl"
      train:
        - "{data}/humans/arxiv.jsonl"
        - "{data}/humans/movie_reviews.jsonl"
        - "{data}/humans/news.jsonl"
        - "{data}/humans/student_essays.jsonl"
        - "{data}/humans/uk_parliament.jsonl"
        - "{data}/humans/us_presidential.jsonl"
      limit: 650
      fpr: 0.01
      out: false-positives/other-domain
