"""Whole estimators of the curve sigma^2(u), side by side on the same simulated fields.

fields      the simulated data sets
methods     a user's function as an estimator, and what it returns as a curve
scores      a curve's integrated error, its bias and variance, and their exponents
result      all the scores of one comparison
"""
