# Yan et al., Table 7, last row: Algorithm 1 with the global-local coherence discriminator.
#   python tools/train.py experiments/hier_pg.yaml
# Run times and expected scores: docs/research/results.md.
extends: hier_mle
discriminator: {kind: global_local_coherence}
phases:
  discriminator: {objective: discriminator}
  policy_gradient:
    objective: policy_gradient
    discriminator_steps: 1    # paper
# The sizes and the schedule on COCO. A smaller data set's file scales them.
defaults:
  discriminator:
    units: 512                # ours
    learning_rate: 1.0e-4     # ours
  phases:
    discriminator:
      steps: 2500             # paper
      validations: 5
    policy_gradient:
      epochs: 1               # paper
      learning_rate: 1.0e-4   # paper
      rollouts: 16            # SeqGAN's; the paper gives none
for_data:
  # The demo's captioner writes as the references do, so only another image's caption leaves D anything to learn.
  scenes:
    discriminator: {mismatched: true, center: true, learning_rate: 1.0e-2}
    phases:
      discriminator: {steps: 400}
