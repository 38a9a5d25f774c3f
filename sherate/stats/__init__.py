"""Statistics: the jackknife, binning, regression, smoothing, and the exponent fit with its verdict."""
