# Flickr30k. --root holds the images, and dataset_flickr30k.json (the Karpathy split), results.csv or the token file.
data:
  name: flickr30k
  layout: flickr
  held_out: 0.0315  # About 1,000 images each for validation and test, where the files give no split.
  precision: auto
  global_encoder: {kind: resnet50, grid: 7}
  local_encoder: {kind: detr, size: 384, objects: 30}
model: {projection: 512, local_units: 512}
phases:
  mle: {captions_per_image: 5}
runtime: {precision: auto}
