# The protocol of the MGTEval paper (Li et al., arXiv:2604.25152), scaled down to two cores:
#
#     mgt run examples/mgteval-paper.yaml --data DATA
#
# DATA is the folder data/ of MGT-Eval's repository at 91cd8d49. It holds human texts of SemEval-2024 Task 8, which Wang
# et al. collected. docs/results.md gives the results, and mgteval-paper-gpu.yaml is the same study at the paper's size.
#
# The texts have 70 to 120 words. Length alone gives them an AUROC of 0.49, and layout alone 0.51. Each threshold lies
# at a probability of 0.5. The slow detectors get half of the pairs, which is no harder half: fast-detectgpt has an
# AUROC of 0.999 on it. raidar refused two human texts. SimpleAI, RADAR and Longformer are left out, as we could not get
# their weights. On two cores of an AMD EPYC, the build takes 12 minutes, and the three evaluations 3, 26 and 74.
format: 1
build:
  generator: HuggingFaceTB/SmolLM2-360M-Instruct
  limit: 200
  split: "4:1:5"
  drop_duplicates: true
  # tocsin needs 67 words.
  min_words: 70
  max_words: 120
  out: mgteval-paper/pairs
evaluate:
  data: mgteval-paper/pairs
  no_texts: true
  each:
    - detectors:
        - likelihood
        - rank
        - log-rank
        - entropy
        - lrr
        - gltr
        - fast-detectgpt
        - lastde
        - lastde-pp
        - {name: binoculars, observer: EleutherAI/gpt-neo-125m, performer: EleutherAI/gpt-neo-125m}
        - {name: dna-detectllm, observer: EleutherAI/gpt-neo-125m, performer: EleutherAI/gpt-neo-125m}
        - openai-detector
        # The control, which the paper lacks.
        - stylometric
      out: mgteval-paper/fast
    # The preset trains DistilRoBERTa.
    - detectors:
        - finetuned:preset=cpu
        - coco:preset=cpu
        - detective:preset=cpu
        - greater:preset=cpu
        - mpu:preset=cpu
        - pecola:preset=cpu
      out: mgteval-paper/trained
    # Half of each split. fast-detectgpt shows how hard that half is. The true endings have about 65 tokens.
    - detectors: [detectgpt, npr, "dna-gpt:new_tokens=80", tocsin, raidar, fast-detectgpt]
      limit: 200
      out: mgteval-paper/slow
