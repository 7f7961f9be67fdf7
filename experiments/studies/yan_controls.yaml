# hierattn reproduce yan_controls --data flickr8k --root DIR
title: "Yan et al.'s two claims, with controls"
metrics: [cider, self_retrieval, vocabulary_coverage, bleu_4]
protocols: [standard, original]
seeds: 3
variants:
  control_global:
    label: "Global, as in the code"
    experiment: control_global
    seeds: 1
  control_hier:
    label: "Hierarchical, as in the code"
    experiment: control_hier
    seeds: 1
  control_global_linear:
    label: "Global, as in the paper"
    experiment: control_global_linear
  control_shuffled:
    label: "Control: another image's objects"
    experiment: control_shuffled
  control_hier_linear:
    label: "Hierarchical, as in the paper"
    experiment: control_hier_linear
  control_further_mle:
    label: "Control: further MLE"
    experiment: control_further_mle
  control_further_mle_sampled:
    label: "Control: further MLE, sampled at a temperature of 0.3"
    experiment: control_further_mle
    temperature: 0.3
  control_pg_cider:
    label: "Control: CIDEr as the reward"
    experiment: control_pg_cider
    seeds: 1
  control_pg:
    label: The paper's reward
    experiment: control_pg
    seeds: 1
  control_pg_matching:
    label: With a matching discriminator
    experiment: control_pg_matching
    seeds: 1
  control_pg_previous:
    label: And the previous value as baseline
    experiment: control_pg_previous
    seeds: 1
  hier_pg_tuned:
    label: "And MLE mixed in: tuned"
    experiment: hier_pg_tuned
claims:
  - text: "Hierarchical beats global, as in the code"
    higher: control_hier
    lower: control_global
  - text: "Hierarchical beats global, as in the paper"
    higher: control_hier_linear
    lower: control_global_linear
  - text: An image's own objects beat another's
    higher: control_hier_linear
    lower: control_shuffled
  - text: The second LSTM helps by itself
    higher: control_shuffled
    lower: control_global_linear
  - text: CIDEr as the reward beats further MLE
    higher: control_pg_cider
    lower: control_further_mle
  - text: The paper's reward beats further MLE
    higher: control_pg
    lower: control_further_mle
  - text: The remedies help
    higher: hier_pg_tuned
    lower: control_pg
  - text: The tuned reward beats further MLE
    higher: hier_pg_tuned
    lower: control_further_mle
  - text: The tuned reward is more specific
    higher: hier_pg_tuned
    lower: control_further_mle
    metric: self_retrieval
  - text: The tuned reward is more varied
    higher: hier_pg_tuned
    lower: control_further_mle
    metric: vocabulary_coverage
  - text: The tuned reward is more specific than sampling
    higher: hier_pg_tuned
    lower: control_further_mle_sampled
    metric: self_retrieval
