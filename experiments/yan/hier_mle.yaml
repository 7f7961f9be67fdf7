# Yan et al., Table 4, "Hierarchical Attention": maximum likelihood only.
#   python tools/train.py experiments/yan/hier_mle.yaml
model:
  kind: hierarchical
  global_state: current     # code; the paper's eq. 3 is `previous`
  output: deep              # code; the paper's eq. 4 is `linear`
  gate: true                # code
phases:
  mle: {objective: mle}
# The sizes and the schedule on COCO. A smaller data set's file scales them.
defaults:
  model:
    embedding: 512          # paper
    units: 512              # paper
    local_units: 1024       # code; the paper says 512
    attention_penalty: 1.0  # code
    dropout: 0.5            # code
  phases:
    mle:
      epochs: 10            # paper
      batch_size: 32        # paper
      learning_rate: 1.0e-3 # paper
for_data:
  scenes:                   # With the code's output layer, the local branch does all the work, and global attention wanders.
    model: {global_state: previous, output: linear, gate: false}
  flickr8k:                 # The tables follow the paper's equations, with both kinds of feature at one scale.
    model: {global_state: previous, output: linear, gate: false, attention_penalty: 0, normalize: true, word_prior: true}
    phases: {mle: {feature_dropout: 0.3}, further_mle: {feature_dropout: 0.3}}
