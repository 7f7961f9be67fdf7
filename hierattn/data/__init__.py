"""From photographs and captions to batches: text, images, data sets, encoders and TFRecords."""
