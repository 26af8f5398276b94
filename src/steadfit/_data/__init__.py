"""Checked input, dense and sparse designs, and their moments."""
