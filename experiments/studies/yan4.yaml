# hierattn reproduce yan4 --data flickr8k --root DIR
# `published` has the paper's figures on COCO, in the order of `metrics`.
title: "Yan et al., Table 4: attention"
metrics: [bleu_1, bleu_2, bleu_3, bleu_4, meteor, cider, rouge_l]
protocols: [standard, original]
seeds: 4
variants:
  global_mle:
    label: Global
    experiment: global_mle
    published: [70.121, 50.304, 35.434, 25.111, 23.658, 84.701, 54.308]
  local_mle:
    label: Local
    experiment: local_mle
    seeds: 1
    published: [64.059, 42.359, 28.089, 19.033, 20.203, 56.898, 49.861]
  hier_mle:
    label: Hierarchical
    experiment: hier_mle
    published: [72.611, 52.769, 37.802, 27.243, 24.731, 88.14, 56.048]
  control_shuffled:
    label: "Control: another image's objects"
    experiment: control_shuffled
claims:
  - &hierarchical
    text: Hierarchical beats global
    higher: hier_mle
    lower: global_mle
  - {<<: *hierarchical, metric: bleu_1}
  - {<<: *hierarchical, metric: bleu_2}
  - {<<: *hierarchical, metric: bleu_3}
  - {<<: *hierarchical, metric: bleu_4}
  - {<<: *hierarchical, metric: meteor}
  - {<<: *hierarchical, metric: rouge_l}
  - text: An image's own objects beat another's
    higher: hier_mle
    lower: control_shuffled
  - text: The second LSTM helps by itself
    higher: control_shuffled
    lower: global_mle
  - text: Global beats local
    higher: global_mle
    lower: local_mle
