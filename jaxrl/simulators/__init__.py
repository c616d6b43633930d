"""Environments that run on the host. Nothing here imports JAX, so workers start quickly."""
