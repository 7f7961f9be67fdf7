# Records made from your own features (TFRecords.md): --root is their folder.
extends: custom
data:
  name: records
  layout: records
  global_encoder: {kind: imported}
  local_encoder: {kind: imported}
