# Yan et al., Table 7: coherence with the global features, 1 D and 1 G step.
#   python tools/train.py experiments/yan/hier_pg_global.yaml
extends: hier_pg
discriminator: {kind: global_coherence}
