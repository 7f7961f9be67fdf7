"""What fine-tuning adds to training: a pretrained family, shrinking, copying, reranking and the refit."""
