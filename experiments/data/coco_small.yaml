# A few thousand COCO photographs, laid out as for `coco`, at sizes that two cores can train.
data:
  name: coco_small
  layout: coco
  precision: auto
  global_encoder: {kind: resnet50, grid: 7}
  local_encoder: {kind: detr, size: 320, objects: 30}
# The kinds of object feature differ in scale, so each region is standardised.
model: {embedding: 256, units: 256, local_units: 256, projection: 256, normalize: true}
text: {min_count: 3}
discriminator: {units: 256, learning_rate: 1.0e-3}
phases:
  mle: {epochs: 4, batch_size: 32, learning_rate: 4.0e-3, schedule: triangle, decay: 1, validations: 1}
  discriminator: {steps: 300, validations: 1}
  policy_gradient: {steps: 60, rollouts: 4, validations: 2}
  further_mle: {steps: 60, validations: 2}
  scst: {steps: 200, learning_rate: 1.0e-4, schedule: triangle, validations: 1}
  gumbel: {steps: 200, learning_rate: 5.0e-5, schedule: triangle, validations: 1}
runtime: {precision: auto}
