# Flickr8k, at sizes that two cores can train. --root holds the images, Flickr8k.token.txt and the three lists.
data:
  name: flickr8k
  layout: flickr
  global_encoder: {kind: resnet50, grid: 7}
  local_encoder: {kind: detr, size: 320, objects: 30}
model: {embedding: 256, units: 256, local_units: 256, projection: 256}
discriminator: {units: 256, learning_rate: 5.0e-4}
phases:
  # Five captions share each image's work. Five times the captions in a batch allow a higher rate.
  mle: {epochs: 7, batch_size: 32, captions_per_image: 5, learning_rate: 2.0e-3, decay: 0.5, decay_epochs: 3, validations: 7}
  discriminator: {steps: 800, validations: 2}
  policy_gradient: &updates {steps: 300, batch_size: 16, validations: 4}
  further_mle: *updates
  scst: &adversarial {steps: 600, learning_rate: 1.0e-4, validations: 3}
  gumbel: *adversarial
