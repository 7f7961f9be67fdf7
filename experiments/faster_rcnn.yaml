# Yan et al., section 4.2.1: the Faster R-CNN whose FC6 vectors are the local features.
#   python tools/train_detector.py experiments/faster_rcnn.yaml
detector:
  momentum: 0.9               # paper
  weight_decay: 5.0e-4        # paper, as an L2 term; SGDW gets rate x 0.0005 / (1 - 0.9)
defaults:
  detector:
    backbone: vgg16           # paper
    pretrained: true          # ImageNet classification; the paper's ImageNet detection stage is omitted
    learning_rate: 1.0e-3     # paper
    steps: 240000             # ours
    batch_size: 2             # ours
    size: 800                 # ours: 640 x 480 becomes Ren et al.'s 800 x 600
for_data:
  scenes:
    detector:
      backbone: small
      pretrained: false
      learning_rate: 1.0e-2  # From scratch, in a few minutes.
      steps: 1200
      warmup_steps: 50
      batch_size: 4
      size: 128
      smallest_anchor: 25
      anchor_octaves: 1
      proposals: 16
      sampled_regions: 32
      score_threshold: 0.3
      validations: 3
  coco_tiny:
    detector: {steps: 10, batch_size: 1, warmup_steps: 0, validations: 1}
