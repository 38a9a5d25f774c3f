"""Estimators of sigma^2(u): each a linear filter, its variance and a regression."""
