"""Scoring models against ground truth, and reporting."""
