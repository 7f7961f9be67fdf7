# hierattn reproduce yan_controls --data flickr8k --root DIR
title: "Yan et al.'s reward, with remedies"
metrics: [cider, self_retrieval, vocabulary_coverage, bleu_4]
seeds: 4
variants:
  hier_mle_longer:
    label: "Control: further MLE"
    experiment: hier_mle_longer
  hier_mle_longer_sampled:
    label: "The same, sampled at a temperature of 0.3"
    experiment: hier_mle_longer
    temperature: 0.3
  hier_pg:
    label: "Global-local, 1 D step"
    experiment: hier_pg
  hier_pg_baseline:
    label: With a baseline
    experiment: hier_pg_baseline
    seeds: 1
  hier_pg_tuned:
    label: With all the remedies
    experiment: hier_pg_tuned
    seeds: 2
claims:
  - text: A baseline helps
    higher: hier_pg_baseline
    lower: hier_pg
  - text: The remedies help
    higher: hier_pg_tuned
    lower: hier_pg
  - text: "With the remedies, the reward beats further MLE"
    higher: hier_pg_tuned
    lower: hier_mle_longer
  - text: It is more specific
    higher: hier_pg_tuned
    lower: hier_mle_longer
    metric: self_retrieval
  - text: It is more varied
    higher: hier_pg_tuned
    lower: hier_mle_longer
    metric: vocabulary_coverage
  - text: It is more specific than sampling
    higher: hier_pg_tuned
    lower: hier_mle_longer_sampled
    metric: self_retrieval
