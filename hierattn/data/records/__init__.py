"""TFRecords of regions and captions, and batches from them."""
