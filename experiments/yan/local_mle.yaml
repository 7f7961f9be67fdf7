# Yan et al., Table 4, "Local Attention".
#   python tools/train.py experiments/yan/local_mle.yaml
extends: hier_mle
model: {kind: local}
