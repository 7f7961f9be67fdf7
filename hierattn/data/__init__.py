"""Caption files, vocabularies, TFRecords and batches."""
