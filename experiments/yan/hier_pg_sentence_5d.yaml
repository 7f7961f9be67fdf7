# Yan et al., Table 6: the sentence discriminator, 5 D and 1 G step.
#   python tools/train.py experiments/yan/hier_pg_sentence_5d.yaml
extends: hier_pg_sentence
phases:
  policy_gradient: {discriminator_steps: 5}
