# Our best recipe for little compute. It is in neither paper; docs/results.md measures each change.
#   python tools/train.py experiments/hier_best.yaml --data flickr8k --root DIR
extends: hier_mle
model: {output: deep_both, normalize: true, attention_penalty: 0, dropout: 0.25}
phases:
  mle: {schedule: triangle}
  scst: {objective: scst, reward: none, cider_weight: 1, baseline: image_mean, captions_per_image: 5, schedule: triangle}
decoding: {beam: 3}
for_data:
  flickr8k:
    data: &features {global_encoder: {kind: dinov2}}
    phases:
      mle: {epochs: 8, learning_rate: 4.0e-3, decay: 1, validations: 4}
