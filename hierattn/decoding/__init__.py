"""Greedy search, sampling, beam search, roll-outs and Gumbel relaxation, for any `CaptionModel`."""
