# MS-COCO 2014 or 2017, at the experiment's own size and schedule. docs/research/coco.md goes from the download to a run.
data:
  name: coco
  layout: coco
  restval: false  # The paper trains on the 82,783 images of train2014 alone.
  precision: auto
  global_encoder: {kind: resnet152, grid: 7}
  local_encoder: {kind: detr, size: 384, objects: 30}
runtime: {precision: auto}
