# yan_controls: hierarchical attention in the code's form, with features at equal scale, and trained for longer.
#   python tools/train.py experiments/control_hier.yaml --data flickr8k --root DIR
extends: hier_mle
model: {normalize: true, word_prior: true}
phases:
  mle: {epochs: 12}
for_data:
  flickr8k:  # Half the width of the other tables, which pays for the epochs and the seeds.
    model: {embedding: 128, units: 128, local_units: 128, projection: 128}
    phases:
      mle: {epochs: 12, validations: 6}
