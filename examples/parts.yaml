# python tools/train.py examples/parts.yaml
extends: hier_pg
data: {global_encoder: {kind: "parts:Patches", side: 2}}
discriminator: {kind: "parts:BagOfWords"}
phases:
  policy_gradient: null
  mixed: {objective: {kind: "parts:MixedLoss", share: 0.2}, reward: log_discriminator, steps: 4}
