# Yan et al., Table 4, "Global Attention".
#   python tools/train.py experiments/yan/global_mle.yaml
extends: hier_mle
model: {kind: global}
