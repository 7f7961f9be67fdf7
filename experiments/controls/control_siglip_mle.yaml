# yan_controls: as many updates as hier_pg_siglip gets, at its rate, but of maximum likelihood.
#   python tools/train.py experiments/controls/control_siglip_mle.yaml --data flickr8k --root DIR
extends: control_further_mle
