# Whether the policy gradient helps in the demo, with the learnt reward and with CIDEr. docs/research/results.md has its figures.
#   hierattn study examples/demo_rewards.yaml
title: "The demo: rewards against further maximum likelihood"
metrics: [cider]
seeds: 3
variants:
  further_mle: hier_mle_longer
  learnt_reward: hier_pg
  cider_reward: control_pg_cider
claims:
  - {text: The learnt reward beats further MLE, higher: learnt_reward, lower: further_mle}
  - {text: CIDEr as the reward beats further MLE, higher: cider_reward, lower: further_mle}
