"""`hierattn review`: a local page on which a person corrects a folder's drafts, and the model learns from that."""
