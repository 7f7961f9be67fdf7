# Flickr8k, at sizes that two cores can train. --root holds the images, Flickr8k.token.txt and the three lists.
data:
  layout: flickr
  global_encoder: {kind: resnet50, grid: 7}
  local_encoder: {kind: detr, size: 320, objects: 30}
model: {embedding: 256, units: 256, local_units: 256, projection: 256}
discriminator: {units: 256}
phases:
  mle: {epochs: 10, captions_per_image: 5}
  policy_gradient: {steps: 300, validations: 6}
