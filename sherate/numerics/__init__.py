"""Finite differences, quadrature and Richardson extrapolation."""
