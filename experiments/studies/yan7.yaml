# hierattn reproduce yan7 --data flickr8k --root DIR
# `published` has the paper's figures on COCO, in the order of `metrics`.
title: "Yan et al., Table 7: the coherence discriminators, with controls"
metrics: [bleu_1, bleu_2, bleu_3, bleu_4, meteor, cider, rouge_l]
protocols: [standard, original]
seeds: 4
variants:
  hier_mle:
    label: MLE only
    experiment: hier_mle
    published: [72.611, 52.769, 37.802, 27.243, 24.731, 88.14, 56.048]
  hier_pg_sentence:
    label: "Sentence, 1 D step"
    experiment: hier_pg_sentence
    seeds: 1
    published: [72.45, 52.845, 38.141, 27.551, 24.543, 87.416, 55.876]
  hier_pg_sentence_5d:
    label: "Sentence, 5 D steps"
    experiment: hier_pg_sentence_5d
    seeds: 1
    published: [72.104, 52.739, 38.122, 27.602, 24.928, 89.072, 56.063]
  hier_pg_global:
    label: "Global, 1 D step"
    experiment: hier_pg_global
    seeds: 1
    published: [72.25, 52.29, 37.099, 26.331, 23.815, 84.516, 55.238]
  hier_pg_global_5d:
    label: "Global, 5 D steps"
    experiment: hier_pg_global_5d
    seeds: 1
    published: [72.234, 52.12, 36.887, 26.065, 23.957, 84.224, 55.244]
  hier_pg:
    label: "Global-local, 1 D step"
    experiment: hier_pg
    published: [73.036, 53.688, 39.069, 28.551, 25.324, 92.449, 56.539]
  hier_mle_longer:
    label: "Control: further MLE"
    experiment: hier_mle_longer
  control_pg_cider:
    label: "Control: CIDEr as the reward"
    experiment: control_pg_cider
    seeds: 1
  hier_pg_constant:
    label: "Control: constant reward"
    experiment: hier_pg_constant
    seeds: 1
claims:
  - text: "The global-only reward hurts, with 1 D step"
    higher: hier_mle
    lower: hier_pg_global
  - text: "The global-only reward hurts, with 5 D steps"
    higher: hier_mle
    lower: hier_pg_global_5d
  - text: The global-local reward beats MLE
    higher: hier_pg
    lower: hier_mle
  - text: "The global-local reward beats the global-only one, with 1 D step"
    higher: hier_pg
    lower: hier_pg_global
  - text: "The global-local reward beats the global-only one, with 5 D steps"
    higher: hier_pg
    lower: hier_pg_global_5d
  - text: "The global-local reward beats the sentence reward, with 1 D step"
    higher: hier_pg
    lower: hier_pg_sentence
  - text: "The global-local reward beats the sentence reward, with 5 D steps"
    higher: hier_pg
    lower: hier_pg_sentence_5d
  - text: The global-local reward beats a constant reward
    higher: hier_pg
    lower: hier_pg_constant
  - text: The global-local reward beats further MLE
    higher: hier_pg
    lower: hier_mle_longer
  - text: CIDEr as the reward beats further MLE
    higher: control_pg_cider
    lower: hier_mle_longer
