# finetune.yaml, followed by SCST on CIDEr. docs/photographs/smolvlm.md measures it.
#   python tools/train.py experiments/finetune_scst.yaml --data custom --root my_photos --reuse my_run
extends: finetune
phases:
  scst:
    objective: scst
    reward: none
    cider_weight: 1
    baseline: image_mean
    steps: 40
    batch_size: 4
    captions_per_image: 4
    learning_rate: 1.0e-4
    schedule: triangle
    validations: 2
