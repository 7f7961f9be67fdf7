# A captioner from outside the package, through all three phases of Yan et al.'s Algorithm 1.
#   python tools/train.py examples/transformer.yaml
extends: hier_pg
model:
  kind: transformer:TransformerCaptioner  # In transformer.py, beside this file.
  depth: 2
  heads: 4
for_data:
  scenes:
    phases:
      mle: {epochs: 4, schedule: triangle, decay: 1, validations: 2}
      policy_gradient: {steps: 16, rollouts: 4}
