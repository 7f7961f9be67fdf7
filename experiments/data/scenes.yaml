# The demo: drawn scenes of coloured shapes. It needs no download.
data:
  name: scenes
  layout: scenes
  scenes: 2000
  global_encoder: {kind: toy, grid: 7}
  local_encoder: {kind: toy, objects: 6}
# The penalty asks for attention on every cell, and most cells of a scene are empty.
model: {embedding: 48, units: 48, local_units: 64, projection: 48, dropout: 0.1, attention_penalty: 0}
discriminator: {units: 32, learning_rate: 1.0e-3}
phases:
  mle: {epochs: 6, batch_size: 16, captions_per_image: 5, learning_rate: 8.0e-3, decay: 0.3, decay_epochs: 4, clip_norm: 5, validations: 3}
  discriminator: {steps: 100, validations: 1}
  policy_gradient: {steps: 120, batch_size: 8, learning_rate: 3.0e-4, rollouts: 1, validations: 2}
  further_mle: {steps: 120, batch_size: 8, learning_rate: 3.0e-4, validations: 2}
  scst: &brief {steps: 16, batch_size: 8, learning_rate: 3.0e-4, validations: 2}
  gumbel: *brief
runtime: {xla: false}  # Compiling would take longer than it saves.
