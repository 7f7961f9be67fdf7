# Yan et al., Table 5: the top 10 objects. hier_mle.yaml is the row with 30.
#   python tools/train.py experiments/yan/hier_mle_10_objects.yaml
extends: hier_mle
model: {objects: 10}
for_data:
  scenes: {model: {objects: 2}}  # A scene has three or four.
