"""Pretrained captioners, and the captions of similar photographs that a fine-tuned run may copy or rerank by."""
