# One layer swapped, and a reward added to CIDEr.
#   python tools/train.py examples/brevity.yaml
extends: hier_mle
model:
  kind: brevity:DotProductCaptioner
  attention_units: 32
phases:
  scst:
    objective: scst
    reward: {kind: brevity:Brevity, cost: 0.5}
    cider_weight: 1
for_data:
  scenes: {phases: {scst: {steps: 60, batch_size: 16, learning_rate: 1.0e-3}}}
