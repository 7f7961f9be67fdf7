"""What a finished caption earns: a discriminator's score, CIDEr, a constant or a reward of one's own."""
