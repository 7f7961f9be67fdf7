# Flickr8k, at the scale of both papers' tables, which two cores can train. docs/research/reproducing.md gives its reasons.
# --root holds the images, Flickr8k.token.txt and the three lists.
data:
  name: flickr8k
  layout: flickr
  precision: auto
  global_encoder: {kind: siglip, grid: 7}
  local_encoder: {kind: detr, size: 320, objects: 30, preprocessing: 1}  # As in the tables, it never runs in int8.
model: {embedding: 128, units: 128, local_units: 128, projection: 128}
discriminator: {units: 128, learning_rate: 1.0e-3}
phases:
  mle:
    epochs: 10
    batch_size: 16
    captions_per_image: 5  # They share their image's work.
    learning_rate: 4.0e-3
    schedule: triangle
    decay: 1
    validations: 4
  discriminator: {validations: 1}
  policy_gradient: {steps: 3000, rollouts: 1, validations: 6}
  further_mle: {steps: 3000, validations: 6}
  scst: &sampled {steps: 800, captions_per_image: 5, learning_rate: 6.0e-4, schedule: triangle, validations: 1}
  gumbel: {<<: *sampled, learning_rate: 2.0e-4}
runtime: {precision: auto}
