"""Drivers: arrays in, a frozen result out. They know nothing of scikit-learn."""
