"""SigLIP (Zhai et al., 2023), which was trained to match images with their captions."""
