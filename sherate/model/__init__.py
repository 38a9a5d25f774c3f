"""The equation: formulas, noise, the operator L, grids and fields."""
