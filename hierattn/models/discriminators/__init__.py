"""Both papers' discriminators. `model.py` has the equations, and `fused.py` computes them faster."""
