"""One whole number from which all of a run's random streams are spawned."""

import numpy as np

from sherate._util.arrays import Seed
from sherate._util.errors import require_count

# A study's pilot run has this seed whatever the study's own, so that all seeds share its bins and estimate one number.
PILOT_SEED = 2**64


def root_seed(rng: Seed) -> int:
    """The one number from which a run's streams are spawned. A whole-number `rng` is its own root."""
    if rng is None or isinstance(rng, np.random.SeedSequence | np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**53))
    return require_count("the seed", rng, least=0, most=2**128)
