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
