"""The local method, which estimates the whole model from one-step residuals."""
