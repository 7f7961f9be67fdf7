"""Caption scores, through pycocoevalcap. No TensorFlow here."""
