# Teach the pretrained SmolVLM your own style of caption, with low-rank adapters. docs/own-data.md is the guide.
#   python tools/train.py experiments/finetune.yaml --data custom --root my_photos --out my_run
model: {kind: smolvlm, rank: 16}  # Or smolvlm-500m, or a folder that holds such a model.
data:
  local_encoder: {kind: none}     # The model brings its own encoder for the grid.
text: {cleaning: unicode, max_words: 200, unknown: false}
phases:
  mle:
    objective: mle
    epochs: 4
    min_steps: 100
    max_steps: 1500
    batch_size: 4
    captions_per_image: 1
    learning_rate: 1.0e-3
    schedule: triangle
    decay: 1
    clip_norm: 10
    validations: 4
evaluation: {batch_size: 25}
runtime: {xla: false, rollout_rows: 64}
