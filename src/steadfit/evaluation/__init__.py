"""Cross-validation, inference tables and the bias-variance decomposition."""
