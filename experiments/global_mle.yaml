# Yan et al., Table 4, "Global Attention".
#   python tools/train.py experiments/global_mle.yaml
extends: hier_mle
model: {kind: global}
