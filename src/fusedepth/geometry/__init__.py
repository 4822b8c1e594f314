"""Cameras, rigs, rectification and warping. Imports nothing else of ours."""
