"""Regression estimators, one model family a file."""
