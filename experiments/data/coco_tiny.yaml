# A few dozen images in COCO's layout: a check that the real encoders work, far too small to learn from.
data:
  name: coco_tiny
  layout: coco
  precision: auto
  global_encoder: {kind: resnet50, grid: 7}
  local_encoder: {kind: detr, size: 384, objects: 30}
text: {min_count: 2, unknown: true}
model: {embedding: 128, units: 128, local_units: 128, projection: 128}
discriminator: {units: 128}
phases:
  mle: {epochs: 20, batch_size: 10, captions_per_image: 5, validations: 2}
  discriminator: {steps: 20, batch_size: 10, validations: 1}
  policy_gradient: &brief {steps: 4, batch_size: 10, validations: 1}
  further_mle: *brief
  scst: *brief
  gumbel: *brief
runtime: {xla: false}
