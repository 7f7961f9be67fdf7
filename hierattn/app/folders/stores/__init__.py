"""Where `caption` and `review` keep captions. A store replaces only drafts, and never a person's text."""
