# hierattn reproduce yan5 --data flickr8k --root DIR
# `published` has the paper's figures on COCO, in the order of `metrics`.
title: "Yan et al., Table 5: number of objects"
metrics: [bleu_1, bleu_2, bleu_3, bleu_4, meteor, cider, rouge_l]
protocols: [standard, original]
seeds: 4
variants:
  hier_mle_10_objects:
    label: "10 objects"
    experiment: hier_mle_10_objects
    seeds: 1
    published: [70.601, 50.423, 36.643, 25.389, 24.633, 87.316, 55.241]
  hier_mle_20_objects:
    label: "20 objects"
    experiment: hier_mle_20_objects
    seeds: 1
    published: [72.159, 52.498, 37.552, 26.918, 24.725, 88.639, 55.825]
  hier_mle:
    label: "30 objects"
    experiment: hier_mle
    published: [72.611, 52.769, 37.802, 27.243, 24.731, 88.14, 56.048]
claims:
  - text: "More objects help: 20 over 10"
    higher: hier_mle_20_objects
    lower: hier_mle_10_objects
  - text: "More objects help: 30 over 10"
    higher: hier_mle
    lower: hier_mle_10_objects
