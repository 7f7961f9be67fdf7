# The paper's Faster R-CNN at a size that two cores can train on a few thousand photographs.
#   python tools/train_detector.py experiments/faster_rcnn_small.yaml --data coco --root DIR
# Run time and expected scores: docs/research/results.md.
extends: faster_rcnn
detector:                    # All ours.
  freeze_convolutions: true  # The RPN, FC6, FC7 and the heads are trained.
defaults:
  detector:
    size: 320
    smallest_anchor: 28
    proposals: 50
    sampled_regions: 32
    dropout: 0.0
    batch_size: 8
    learning_rate: 1.0e-2
    steps: 1000
    head_steps: 500
    warmup_steps: 50
    validations: 1
