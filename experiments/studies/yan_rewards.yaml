# hierattn reproduce yan_rewards --data flickr8k --root DIR
title: "Yan et al.'s reward: the authors' recipe, and SigLIP as the discriminator"
metrics: [cider, self_retrieval, unsupported, vocabulary_coverage]
protocols: [standard, original]
seeds: 3
variants:
  control_hier_linear:
    label: The start
    experiment: control_hier_linear
  control_authors_mle:
    label: "Control: the authors' MLE updates alone"
    experiment: control_authors_mle
    vary: phases.further_mle.seed
  hier_pg_authors:
    label: The authors' recipe
    experiment: hier_pg_authors
    vary: phases.policy_gradient.seed
  control_siglip_mle:
    label: "Control: further MLE"
    experiment: control_siglip_mle
    vary: phases.further_mle.seed
  hier_pg_siglip:
    label: SigLIP as the discriminator
    experiment: hier_pg_siglip
    vary: phases.policy_gradient.seed
claims:
  - text: The authors' recipe beats its start
    higher: hier_pg_authors
    lower: control_hier_linear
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
