# Our best recipe for little compute, from neither paper. It was tuned on Flickr8k; docs/research/results.md says what each change gains.
#   python tools/train.py experiments/hier_best.yaml --data flickr8k --root DIR
extends: hier_mle
data:
  global_encoder: {kind: siglip}
model: {output: linear, normalize: true, word_prior: true, attention_penalty: 0, objects: 10}
phases:
  mle: {label_smoothing: 0.1, feature_dropout: 0.3}
  scst:
    objective: scst
    reward: none
    cider_weight: 1
    retrieval_weight: 0.1   # These two keep the captions specific and the vocabulary wide,
    logit_adjustment: 0.55  # at some cost in CIDEr.
    baseline: image_mean
decoding: {beam: 3}
rerank: 8  # SigLIP and the captions of similar photographs choose among this many of the model's captions.
# The sizes and the schedule. A smaller data set's file scales them.
defaults:
  model: {embedding: 256, units: 256, local_units: 256, projection: 256}
  phases:
    mle: {epochs: 10, batch_size: 16, captions_per_image: 5, learning_rate: 4.0e-3, schedule: triangle, validations: 4}
    # SCST's score rises to the end, so one validation is enough.
    scst: {epochs: 14, batch_size: 16, captions_per_image: 5, learning_rate: 4.0e-4, schedule: triangle, validations: 1}
for_data:
  # The Flickr files are scaled for the papers' models, and this recipe needs no scaling there.
  flickr8k:
    data: {local_encoder: {preprocessing: null}}
    model: {embedding: 256, units: 256, local_units: 256, projection: 256, gate: true, global_state: current}
    phases: {mle: {epochs: 10}, scst: {epochs: 14, learning_rate: 4.0e-4}}
  flickr30k:
    model: {local_units: 256, projection: 256}
  # The demo downloads nothing, and records bring their own features.
  scenes: {rerank: null, data: {global_encoder: {kind: toy}}, model: {objects: null}}
  records: {rerank: null, data: {global_encoder: {kind: imported}}, model: {objects: null}}
  coco_tiny: {model: {objects: null}}
