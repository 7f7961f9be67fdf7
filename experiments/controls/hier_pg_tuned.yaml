# The paper's reward with three remedies. docs/research/results.md says what they change.
#   python tools/train.py experiments/controls/hier_pg_tuned.yaml --data flickr8k --root DIR
extends: hier_pg
discriminator: {center: true, mismatched: true}  # It then learns which caption belongs to which image.
phases:
  policy_gradient:
    baseline: previous_value  # Without a baseline, the gradient is mostly noise.
    mle_weight: 0.05          # Maximum likelihood's gradient is then of the same order as the reward's.
for_data:
  flickr8k:
    discriminator: {learning_rate: 2.0e-3}
