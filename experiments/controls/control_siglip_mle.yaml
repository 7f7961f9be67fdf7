# yan_controls: as many updates as hier_pg_siglip gets, at its rate, but of maximum likelihood.
#   python tools/train.py experiments/controls/control_siglip_mle.yaml --data flickr8k --root DIR
extends: control_further_mle
for_data:
  flickr8k:
    phases:
      further_mle: {learning_rate: 6.0e-4, validations: 1}
