# hierattn reproduce yan6 --data flickr8k --root DIR
# `published` has the paper's figures on COCO, in the order of `metrics`.
title: "Yan et al., Table 6: the sentence discriminator"
metrics: [bleu_1, bleu_2, bleu_3, bleu_4, meteor, cider, rouge_l]
protocols: [standard, original]
seeds: 4
variants:
  hier_mle:
    label: MLE only
    experiment: hier_mle
    published: [72.611, 52.769, 37.802, 27.243, 24.731, 88.14, 56.048]
  hier_pg_sentence:
    label: "1 D step"
    experiment: hier_pg_sentence
    seeds: 1
    published: [72.45, 52.845, 38.141, 27.551, 24.543, 87.416, 55.876]
  hier_pg_sentence_5d:
    label: "5 D steps"
    experiment: hier_pg_sentence_5d
    seeds: 1
    published: [72.104, 52.739, 38.122, 27.602, 24.928, 89.072, 56.063]
claims:
  - text: "The sentence reward helps, with 1 D step"
    higher: hier_pg_sentence
    lower: hier_mle
  - text: "The sentence reward helps, with 5 D steps"
    higher: hier_pg_sentence_5d
    lower: hier_mle
