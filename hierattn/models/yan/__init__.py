"""Yan et al.'s captioners. `model.py` has the equations, and the `fused` files compute them faster."""
