"""Exponent fits and verdicts, and the three routes to the L^p error."""
