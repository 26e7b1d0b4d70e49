# Trains every method that fine-tunes an encoder, each into a folder under trained/:
#
#     mgt run examples/train-all.yaml --data YOUR_DATA
#
# The preset cpu keeps each to a few minutes on the example. With a GPU, remove it to get the authors' settings.
format: 1
data: example
train:
  seed: 0
  each:
    - {detector: "finetuned:preset=cpu", out: trained/finetuned}
    - {detector: "coco:preset=cpu", out: trained/coco}
    - {detector: "detective:preset=cpu", out: trained/detective}
    - {detector: "greater:preset=cpu", out: trained/greater}
    - {detector: "mpu:preset=cpu", out: trained/mpu}
    - {detector: "pecola:preset=cpu", out: trained/pecola}
    - {detector: "language-experts:preset=cpu", out: trained/language-experts}
    - {detector: "longformer:preset=cpu", out: trained/longformer}
    - {detector: "spans:preset=cpu", out: trained/spans}
