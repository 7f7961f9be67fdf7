"""The objectives, one in each file.

A batch carries `weight` `[B, S]`: each caption's share of the whole batch, zero for an empty slot. Losses
and metrics are weighted sums, so the replicas' results add up to those of one device.
"""
