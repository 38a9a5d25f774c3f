"""Long computations that can be cut short, resumed, spread over a cluster and held to an earlier run.

study_file, grid            a TOML file as a grid of rate settings, and their plans
work, runner, cluster       a computation in independent pieces, and where they run
pieces, fingerprints        finished pieces on disk, under a digest of their settings and code
baseline_file, baselines    the figures of an earlier result, and the test of whether they have moved
"""
