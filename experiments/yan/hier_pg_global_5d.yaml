# Yan et al., Table 7: coherence with the global features, 5 D and 1 G step.
#   python tools/train.py experiments/yan/hier_pg_global_5d.yaml
extends: hier_pg_global
phases:
  policy_gradient: {discriminator_steps: 5}
