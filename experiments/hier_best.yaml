# Our best recipe for little compute, from neither paper. It was tuned on Flickr8k; docs/tables.md measures each change.
#   python tools/train.py experiments/hier_best.yaml --data flickr8k --root DIR
extends: hier_mle
model: &model
  embedding: 256
  units: 256
  local_units: 256
  projection: 256
  output: linear
  normalize: true
  word_prior: true
  attention_penalty: 0
phases: &phases
  mle:
    epochs: 10
    batch_size: 16
    captions_per_image: 5
    learning_rate: 4.0e-3
    schedule: triangle
    decay: 1
    label_smoothing: 0.1
    feature_dropout: 0.3
    validations: 4
  scst:
    objective: scst
    reward: none
    cider_weight: 1
    retrieval_weight: 0.1   # These two keep the captions specific and the vocabulary wide,
    logit_adjustment: 0.55  # at some cost in CIDEr.
    baseline: image_mean
    steps: null
    epochs: 14
    batch_size: 16
    captions_per_image: 5
    learning_rate: 4.0e-4
    schedule: triangle
    validations: 1          # It rises to the end.
decoding: {beam: 3}
evaluation: {default_phase: best}  # On few captions, SCST can do harm.
# A data file overrides the above, so real data sets get it again. The scenes keep their toy encoders and their scale.
for_data:
  flickr8k: &photographs
    data: &siglip {global_encoder: {kind: siglip}}
    model: {<<: *model, objects: 10}
    phases: *phases
  flickr30k: *photographs
  coco: *photographs
  custom: {data: *siglip, model: {objects: 10}}  # Its longer schedule suits smaller sets.
  coco_tiny: {data: *siglip}
