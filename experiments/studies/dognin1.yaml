# hierattn reproduce dognin1 --data flickr8k --root DIR
# `published` has the paper's figures on COCO's validation split, in the order of `metrics`.
title: "Dognin et al., Table 1: attention"
metrics: [cider, bleu_4, rouge_l, meteor, vocabulary_coverage]
protocols: [standard, original]
seeds: [3, 0, 1, 2]  # The rows of one seed, and the figures, take the first.
variants:
  att2all_ce:
    label: "Att2All, CE"
    experiment: att2all_ce
    published: [98.5]
  att2all_rl:
    label: "Att2All, RL"
    experiment: att2all_rl
    seeds: 1
    published: [115.7]
  sentinel_ce:
    label: "Sentinel, CE"
    experiment: sentinel_ce
    published: [99.7]
  context_ce:
    label: "Context-aware, CE"
    experiment: context_ce
    published: [103.3]
  context_rl:
    label: "Context-aware, RL"
    experiment: context_rl
    published: [118.6]
claims:
  - text: Context-aware beats the sentinel
    higher: context_ce
    lower: sentinel_ce
  - text: "Context-aware beats Att2All, with CE"
    higher: context_ce
    lower: att2all_ce
  - text: "Context-aware beats Att2All, with RL"
    higher: context_rl
    lower: att2all_rl
