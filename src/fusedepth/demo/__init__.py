"""Rendered stereo scenes with exact depth, and the demo that trains on them."""
