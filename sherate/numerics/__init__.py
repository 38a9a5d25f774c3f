"""Finite differences, vector maths, random streams, quadrature and regression."""
