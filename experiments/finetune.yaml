# Teach the pretrained SmolVLM your own style of caption, with low-rank adapters. docs/photographs/own-data.md is the guide.
#   python tools/train.py experiments/finetune.yaml --data custom --root my_photos --out my_run
model:
  kind: smolvlm                   # Or smolvlm-256m, which is quicker, or a folder that holds such a model.
  rank: 16
  detach_prompt: true             # The gradient goes only through the caption's tokens, which is quicker.
neighbours: true                  # The captions of similar photographs compete with the model's own.
data:
  held_out: 0.15
  local_encoder: {kind: none}     # The model brings its own encoder for the grid.
text: {cleaning: unicode, max_words: 200, unknown: false}
phases:
  mle: &adapters
    objective: mle
    epochs: 2
    min_steps: 20                 # In many more, it learns a few dozen captions by heart.
    max_steps: 1500
    batch_size: 4
    captions_per_image: 1
    learning_rate: 5.0e-4
    schedule: triangle
    decay: 1
    clip_norm: 10
    validations: 1
    shrink: true                  # Validation chooses how much of what it learns to keep.
  # Once the model has been chosen and scored, it also learns from the images that were held out for that.
  refit: {<<: *adapters, refit: true, epochs: 1, min_steps: 8, max_steps: 500, learning_rate: 2.5e-4}
decoding: {beam: 3, length_penalty: 0.5}
evaluation: {batch_size: 32}
runtime: {xla: false, rollout_rows: 64}
