# python tools/study.py examples/study.yaml --jobs 2
title: Dot-product attention over objects
variants:
  baseline: hier_mle
  mine:
    experiment: brevity.yaml
    set: {phases.scst: null}
grid: {phases.mle.learning_rate: [3.0e-3, 1.0e-2]}
seeds: 3
claims:
  - {text: Dot-product attention is better, higher: mine, lower: baseline}
