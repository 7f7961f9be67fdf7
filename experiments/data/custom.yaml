# Your own photographs: --root holds them and their captions. docs/photographs/own-data.md has the formats.
data:
  name: custom
  layout: custom
  restval: true
  precision: auto
  global_encoder: {kind: resnet50, grid: 7}
  local_encoder: {kind: detr, size: 384, objects: 30}
text: {cleaning: unicode, min_count: 2, unknown: true, max_words: 30}
model: {embedding: 256, units: 256, local_units: 256, projection: 256}
discriminator: {units: 256}
phases:
  mle: {epochs: 20, batch_size: 16, captions_per_image: 5}
  discriminator: {steps: null, epochs: 2, batch_size: 16}
  policy_gradient: &brief {epochs: 0.25, batch_size: 16, validations: 5}
  further_mle: *brief
runtime: {precision: auto}
