"""Evaluation metrics against ground truth."""
