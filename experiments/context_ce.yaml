# Dognin et al., Table 1 "Context Aware, CE" and Table 2 "CE".
#   python tools/train.py experiments/context_ce.yaml
model: {kind: context_aware}
phases:
  mle: {objective: mle}
# The sizes and the schedule on COCO. A smaller data set's file scales them.
defaults:
  model:
    embedding: 512          # paper
    units: 512              # paper
    dropout: 0.5            # ours
  phases:
    mle:                    # The paper gives no schedule; these are ours.
      epochs: 25
      batch_size: 10
      captions_per_image: 5
      learning_rate: 5.0e-4
      decay: 0.8
      decay_epochs: 3
for_data:
  flickr8k:  # As in Yan et al.'s rows.
    model: {word_prior: true}
    phases: {mle: {feature_dropout: 0.3}}
  coco:
    data:
      global_encoder: {kind: resnet101, grid: 14}  # paper
      local_encoder: {kind: none}
