# hierattn reproduce yan_rewards --data flickr8k --root DIR
title: "Yan et al.'s reward: the authors' recipe, and SigLIP as the discriminator"
metrics: [cider, self_retrieval, unsupported, vocabulary_coverage]
seeds: 1
variants:
  hier_mle:
    label: MLE only
    experiment: hier_mle
  control_authors_mle:
    label: "Control: the authors' MLE updates alone"
    experiment: control_authors_mle
  hier_pg_authors:
    label: The authors' recipe
    experiment: hier_pg_authors
  control_siglip_mle:
    label: "Control: further MLE"
    experiment: control_siglip_mle
  hier_pg_siglip:
    label: SigLIP as the discriminator
    experiment: hier_pg_siglip
claims:
  - text: The authors' recipe beats its start
    higher: hier_pg_authors
    lower: hier_mle
  - text: The authors' recipe beats its MLE updates alone
    higher: hier_pg_authors
    lower: control_authors_mle
  - text: SigLIP's reward beats further MLE
    higher: hier_pg_siglip
    lower: control_siglip_mle
  - text: SigLIP's reward is more specific
    higher: hier_pg_siglip
    lower: control_siglip_mle
    metric: self_retrieval
  - text: SigLIP's reward says less that is unsupported
    higher: control_siglip_mle
    lower: hier_pg_siglip
    metric: unsupported
