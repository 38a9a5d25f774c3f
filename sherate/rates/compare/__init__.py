"""Whole estimators of the curve sigma^2(u), side by side on the same simulated fields."""
