"""Layers that hold parameters."""
