# Dognin et al., Table 1 "Sentinel, CE".
#   python tools/train.py experiments/dognin/sentinel_ce.yaml
extends: context_ce
model: {kind: sentinel}
