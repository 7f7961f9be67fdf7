# The demo: drawn scenes of coloured shapes. It needs no download.
data:
  layout: scenes
  scenes: 2000
  global_encoder: {kind: toy, grid: 7}
  local_encoder: {kind: toy, objects: 6}
model: {embedding: 48, units: 48, local_units: 96, projection: 48, dropout: 0.1}
discriminator: {units: 48, learning_rate: 1.0e-3}
phases:
  mle: {epochs: 20, captions_per_image: 5, batch_size: 16, learning_rate: 5.0e-3, validations: 4}
  discriminator: {steps: 200, validations: 2}
  policy_gradient: {steps: 30, batch_size: 16, validations: 3}
runtime: {xla: false}  # Compiling would take longer than it saves.
