# yan_controls: hierarchical attention as in the code, with features at equal scale, and trained for longer.
#   python tools/train.py experiments/controls/control_hier.yaml --data flickr8k --root DIR
extends: hier_mle
model: {normalize: true, word_prior: true}
defaults:
  phases:
    mle: {epochs: 12}
for_data:
  flickr8k:  # Half the width of the other tables, which pays for the epochs and the seeds.
    model: {embedding: 128, units: 128, local_units: 128, projection: 128}
    phases:
      mle: {epochs: 12, validations: 6}
