# Yan et al., Table 4, "Local Attention".
#   python tools/train.py experiments/local_mle.yaml
extends: hier_mle
model: {kind: local}
