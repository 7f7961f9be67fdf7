# hierattn reproduce dognin2 --data flickr8k --root DIR
# `published` has the paper's figures on COCO, in the order of `metrics`.
title: "Dognin et al., Table 2: objectives (* is without attention)"
metrics: [cider, bleu_4, rouge_l, meteor, vocabulary_coverage]
protocols: [standard, original]
seeds: [3, 0, 1, 2]  # The rows of one seed, and the figures, take the first.
variants:
  context_ce:
    label: CE
    experiment: context_ce
    published: [101.6, 31.2, 54.2, 26.0, 9.2]
  context_rl:
    label: CIDEr-RL
    experiment: context_rl
    published: [116.1, 35.0, 56.2, 26.9, 5.1]
  gan1_scst_coatt:
    label: GAN 1
    experiment: gan1_scst_coatt
    published: [97.5, 29.4, 53.2, 25.6, 11.0]
  gan2_scst_coatt_cider:
    label: GAN 2
    experiment: gan2_scst_coatt_cider
    published: [111.1, 33.0, 55.5, 27.1, 7.3]
  gan3_scst_joint:
    label: GAN 3
    experiment: gan3_scst_joint
    published: [97.1, 28.7, 53.0, 25.6, 11.2]
  gan4_scst_joint_cider:
    label: GAN 4
    experiment: gan4_scst_joint_cider
    seeds: 1
    published: [108.2, 32.5, 55.1, 26.7, 8.3]
  gan5_gumbel_soft:
    label: GAN 5
    experiment: gan5_gumbel_soft
    seeds: 1
    published: [93.6, 28.2, 52.4, 25.3, 11.1]
  gan6_gumbel_st:
    label: GAN 6
    experiment: gan6_gumbel_st
    published: [95.4, 29.8, 53.1, 24.9, 10.1]
  gan7_gumbel_st_fm:
    label: GAN 7
    experiment: gan7_gumbel_st_fm
    seeds: 1
    published: [92.1, 28.9, 52.3, 24.3, 8.6]
  g_gan:
    label: "G-GAN (Dai et al.; quoted)"
    published: [79.5, 20.7, 47.5, 22.4]
  nonatt_ce:
    label: "CE*"
    experiment: nonatt_ce
    published: [87.6, 27.5, 51.6, 24.2, 9.9]
  nonatt_rl:
    label: "CIDEr-RL*"
    experiment: nonatt_rl
    seeds: 1
    published: [100.4, 30.5, 53.6, 25.3, 6.8]
  gan1_scst_coatt_nonatt:
    label: "GAN 1*"
    experiment: gan1_scst_coatt_nonatt
    seeds: 1
    published: [89.7, 27.6, 51.8, 24.6, 13.2]
  gan2_scst_coatt_cider_nonatt:
    label: "GAN 2*"
    experiment: gan2_scst_coatt_cider_nonatt
    seeds: 1
    published: [103.1, 31.1, 54.2, 26.1, 7.1]
  gan3_scst_joint_nonatt:
    label: "GAN 3*"
    experiment: gan3_scst_joint_nonatt
    seeds: 1
    published: [90.7, 27.7, 52.0, 24.8, 12.9]
  gan4_scst_joint_cider_nonatt:
    label: "GAN 4*"
    experiment: gan4_scst_joint_cider_nonatt
    seeds: 1
    published: [102.7, 31.5, 54.2, 26.0, 7.7]
claims:
  - text: Attention beats none
    higher: context_ce
    lower: nonatt_ce
  - text: "Without attention, the vocabulary is wider"
    higher: nonatt_ce
    lower: context_ce
    metric: vocabulary_coverage
  - text: CIDEr-RL raises CIDEr
    higher: context_rl
    lower: context_ce
  - text: CIDEr-RL shrinks the vocabulary
    higher: context_ce
    lower: context_rl
    metric: vocabulary_coverage
  - text: A reward of log D widens the vocabulary
    higher: gan1_scst_coatt
    lower: context_ce
    metric: vocabulary_coverage
  - text: Adding CIDEr to log D raises the score
    higher: gan2_scst_coatt_cider
    lower: gan1_scst_coatt
  - text: Adding CIDEr to log D shrinks the vocabulary
    higher: gan1_scst_coatt
    lower: gan2_scst_coatt_cider
    metric: vocabulary_coverage
  - text: "Co-attention beats Joint-Emb, on log D"
    higher: gan1_scst_coatt
    lower: gan3_scst_joint
  - text: "Co-attention beats Joint-Emb, with CIDEr"
    higher: gan2_scst_coatt_cider
    lower: gan4_scst_joint_cider
  - text: SCST beats Gumbel straight-through
    higher: gan1_scst_coatt
    lower: gan6_gumbel_st
  - text: SCST beats Gumbel soft
    higher: gan1_scst_coatt
    lower: gan5_gumbel_soft
  - text: SCST beats Gumbel with feature matching
    higher: gan1_scst_coatt
    lower: gan7_gumbel_st_fm
  - text: SCST has smaller gradients
    higher: gan6_gumbel_st
    lower: gan1_scst_coatt
    metric: gradient_norm
  - text: SCST has steadier gradients
    higher: gan6_gumbel_st
    lower: gan1_scst_coatt
    metric: gradient_norm_deviation
  - text: SCST has smaller gradients at the logits
    higher: gan6_gumbel_st
    lower: gan1_scst_coatt
    metric: logit_gradient_norm
  - text: SCST has steadier gradients at the logits
    higher: gan6_gumbel_st
    lower: gan1_scst_coatt
    metric: logit_gradient_norm_deviation
  - text: "Without attention, CIDEr-RL raises CIDEr"
    higher: nonatt_rl
    lower: nonatt_ce
  - text: "Without attention, CIDEr-RL shrinks the vocabulary"
    higher: nonatt_ce
    lower: nonatt_rl
    metric: vocabulary_coverage
  - text: "Without attention, log D widens the vocabulary"
    higher: gan1_scst_coatt_nonatt
    lower: nonatt_ce
    metric: vocabulary_coverage
  - text: "Without attention, adding CIDEr raises the score"
    higher: gan2_scst_coatt_cider_nonatt
    lower: gan1_scst_coatt_nonatt
  - text: "Without attention, adding CIDEr shrinks the vocabulary"
    higher: gan1_scst_coatt_nonatt
    lower: gan2_scst_coatt_cider_nonatt
    metric: vocabulary_coverage
