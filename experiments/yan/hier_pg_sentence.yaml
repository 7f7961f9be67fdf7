# Yan et al., Table 6: the sentence discriminator, 1 D and 1 G step.
#   python tools/train.py experiments/yan/hier_pg_sentence.yaml
extends: hier_pg
discriminator: {kind: sentence}
for_data:
  scenes:
    discriminator: {mismatched: false, center: false}  # It sees no image.
