"""The one runner, with its study files, saved pieces, baselines and clusters."""
