# hierattn reproduce yan8 --data flickr8k --root DIR
# `published` has the paper's figures on COCO, in the order of `metrics`.
title: "Yan et al., Table 8: the published methods, as the paper quotes them"
metrics: [bleu_1, bleu_2, bleu_3, bleu_4, meteor, cider, rouge_l]
protocols: [standard, original]
seeds: 4
variants:
  google_nic:
    label: Google NIC
    published: [66.6, 46.1, 32.9, 24.6]
  m_rnn:
    label: m-RNN
    published: [67, 49, 35, 25]
  brnn:
    label: BRNN
    published: [64.2, 45.1, 30.4, 20.3]
  msr_cmu:
    label: MSR/CMU
    published: [null, null, null, 19.0, 20.4]
  spatial_attention:
    label: Spatial Attention
    published: [71.8, 50.4, 35.7, 25.0, 23.0]
  glstm:
    label: gLSTM
    published: [67.0, 49.1, 35.8, 26.4, 22.7, 81.3]
  gla:
    label: GLA
    published: [56.8, 37.2, 23.2, 14.6, 16.6, 36.2, 41.9]
  mixer:
    label: MIXER
    published: [null, null, null, 29.0]
  conv_image_caption:
    label: Conv Image Caption
    published: [71.1, 53.8, 39.4, 28.7, 24.4, 91.2, 52.2]
  sca_cnn_resnet:
    label: SCA-CNN-ResNet
    published: [71.9, 54.8, 41.1, 31.1, 25.0]
  semantic_attention:
    label: Semantic Attention
    published: [70.9, 53.7, 40.2, 30.4, 24.3]
  dcc:
    label: DCC
    published: [64.4, null, null, null, 21.0]
  rl_with_g_gan:
    label: RL with G-GAN
    published: [null, null, 30.5, 29.7, 22.4, 79.5, 47.5]
  rl_with_embedding_reward:
    label: RL with Embedding Reward
    published: [71.3, 53.9, 40.3, 30.4, 25.1, 93.7, 52.5]
  self_critical:
    label: "Self-Critical (CIDEr)"
    published: [null, null, null, 31.9, 25.5, 106.3, 54.3]
  hier_pg:
    label: "Hierarchical, with policy gradient"
    experiment: hier_pg
    published: [73.036, 53.688, 39.069, 28.551, 25.324, 92.449, 56.539]
