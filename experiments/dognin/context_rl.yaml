# Dognin et al., Table 1 "Context Aware, RL" and Table 2 "CIDEr-RL".
#   python tools/train.py experiments/dognin/context_rl.yaml
extends: context_ce
phases:
  scst:
    objective: scst
    reward: none
    cider_weight: 1
defaults:
  phases:
    scst: {epochs: 10, learning_rate: 5.0e-5}  # ours
for_data:
  flickr8k:                 # Smaller batches lose CIDEr there; docs/research/dognin.md says more.
    phases: {scst: {steps: 800, batch_size: 64, captions_per_image: 2, validations: 4}}
