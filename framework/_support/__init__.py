"""Plumbing that the public modules share."""
