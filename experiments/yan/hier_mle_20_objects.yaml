# Yan et al., Table 5: the top 20 objects. hier_mle.yaml is the row with 30.
#   python tools/train.py experiments/yan/hier_mle_20_objects.yaml
extends: hier_mle
model: {objects: 20}
for_data:
  scenes: {model: {objects: 3}}  # A scene has three or four.
