"""The paper's predictor: a window sum of L^h u, squared, over its normalizer."""
