"""Hugging Face's SmolVLM (Apache-2.0), a pretrained captioner."""
