"""A person's folder: finding its images and captions, and telling drafts from their own text."""
