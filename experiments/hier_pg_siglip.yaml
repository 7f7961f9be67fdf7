# Yan et al.'s policy gradient, with SigLIP as the coherence discriminator. docs/research/results.md has its scores.
#   python tools/train.py experiments/hier_pg_siglip.yaml --data flickr8k --root DIR
extends: hier_mle
discriminator: {kind: siglip_distilled, frozen: true}
phases:
  distillation: {objective: distillation}
  policy_gradient:
    objective: policy_gradient
    # These guard against a reward that is gamed with repeats and lists of nouns.
    reward: contrast
    rivals: 500
    temperature: 2
    baseline: previous_value
    mle_weight: 0.1
    word_cost: 0.07
defaults:
  discriminator: {units: 256}
  phases:
    distillation: {steps: 1000, batch_size: 32, captions_per_image: 5, learning_rate: 6.0e-3, schedule: triangle, validations: 4}
    policy_gradient: {epochs: 1, learning_rate: 1.0e-4}
for_data:
  flickr8k:
    discriminator: {units: 256}
    phases:
      policy_gradient: {steps: 400, learning_rate: 6.0e-4, schedule: triangle, rollouts: 2, validations: 1}
