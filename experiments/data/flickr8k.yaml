# Flickr8k, at sizes that two cores can train. --root holds the images, Flickr8k.token.txt and the three lists.
data:
  name: flickr8k
  layout: flickr
  precision: auto
  global_encoder: {kind: resnet50, grid: 7}
  local_encoder: {kind: detr, size: 320, objects: 30}
model: {embedding: 256, units: 256, local_units: 256, projection: 256}
discriminator: {units: 256, learning_rate: 1.0e-3}
phases:
  mle:
    epochs: 6
    batch_size: 16
    captions_per_image: 5  # They share their image's work.
    learning_rate: 4.0e-3
    schedule: triangle     # Without a warm-up, Yan's deep output layer stalls at the words' frequencies.
    decay: 1
    validations: 4
  discriminator: {steps: 1500, validations: 3}
  policy_gradient: {steps: 300, rollouts: 4, validations: 3}
  further_mle: {steps: 300, validations: 3}
  scst: {steps: 500, learning_rate: 1.0e-4, schedule: triangle, validations: 1}
  gumbel: {steps: 500, learning_rate: 5.0e-5, schedule: triangle, validations: 1}
runtime: {precision: auto}
