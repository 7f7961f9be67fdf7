# Teach the pretrained SmolVLM your own style of caption, with low-rank adapters. docs/own-data.md is the guide.
#   python tools/train.py experiments/finetune.yaml --data custom --root my_photos --out my_run
model: {kind: smolvlm, rank: 16}
evaluation: {default_phase: best, batch_size: 25}
phases:
  mle: {objective: mle}
# A data file's encoders, text and schedule are for captioners that start from nothing, so these replace them.
for_data:
  "*":
    data:
      global_encoder: {kind: smolvlm}
      local_encoder: {kind: none}
    text: {cleaning: unicode, max_words: 200, unknown: false}
    runtime: {xla: false, rollout_rows: 64}
    phases:
      mle:
        epochs: 4
        steps: null
        min_steps: 100
        max_steps: 1500
        batch_size: 4
        captions_per_image: 1
        learning_rate: 1.0e-3
        schedule: triangle
        decay: 1
        clip_norm: 10
        validations: 4
