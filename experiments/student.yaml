# A quick captioner that learns from a teacher's captions of your photographs. docs/photographs/deployment.md measures it.
#   python tools/distill.py smolvlm my_photos --out my_student
extends: hier_best
rerank: null  # It would take longer than the captioner itself.
model: {kind: global}  # So would the objects' detector, which the hierarchical captioner needs.
data:
  held_out: 0.05
  local_encoder: {kind: none, size: 224, objects: 10}
phases:
  mle: {epochs: 12, min_steps: 600, captions_per_image: 3, schedule: triangle, validations: 2}
  scst: null
evaluation: {meteor: false}
