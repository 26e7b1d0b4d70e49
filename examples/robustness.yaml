# How do five kinds of detector stand up to attacks, and how much does the Unicode defence give back?
#
#     mgt run examples/robustness.yaml --data DATA
#
# DATA holds human and machine texts, such as the pairs that mgteval-paper.yaml builds. docs/results.md gives the
# results. Its pairs were built anew on another computer, where rounding can change a sampled text, so their clean
# AUROCs differ from that study's by up to 0.7. The three runs take 24, 1 and 9 minutes on two cores of an AMD EPYC.
format: 1
evaluate:
  defend: true
  no_texts: true
  each:
    - detectors: [log-rank, fast-detectgpt, lastde, openai-detector, stylometric]
      attacks:
        - typo
        - typo-insert
        - typo-delete
        - typo-substitute
        - typo-transpose
        - homoglyph
        - diacritic
        - zero-width
        - vertical-tab
        - whitespace
        - insert-paragraphs
        - case-flip
        - number
        - article-deletion
        - alternative-spelling
        - synonym
        # These need a model.
        - misspelling
        - synonym-contextual
        - span
      out: robustness/all-attacks
    # A control for the AUROCs far below chance: the human texts are attacked as well.
    - detectors: [log-rank, fast-detectgpt, lastde, openai-detector, stylometric]
      attacks: typo
      attack_humans: true
      out: robustness/humans-too
    # The detectors and attacks of ai-detector-bench. The second Binoculars has Fast-DetectGPT's model.
    - detectors:
        - binoculars
        - {name: binoculars, observer: EleutherAI/gpt-neo-125m, performer: EleutherAI/gpt-neo-125m}
        - fast-detectgpt
        - stylometric
      attacks: "@ai-detector-bench"
      out: robustness/ai-detector-bench
