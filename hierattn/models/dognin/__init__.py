"""Dognin et al.'s captioners. `model.py` has the equations, and `fused.py` computes them faster."""
