"""Held-out scoring: splits, baselines, metrics and reports."""
