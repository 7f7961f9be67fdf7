# yan_controls, first remedy: a discriminator that learns which caption belongs to which image.
#   python tools/train.py experiments/controls/control_pg_matching.yaml --data flickr8k --root DIR
extends: control_pg
discriminator: {center: true, mismatched: true}
for_data:
  flickr8k:
    discriminator: {learning_rate: 2.0e-3}
