"""Random chains of ops agree with NumPy and with the quantization law, fused or not."""

import os

import chains
from chain_steps import STEPS

USUAL_COUNT = 800
COUNT = int(os.environ.get("DUNNAGE_TEST_CHAINS", USUAL_COUNT))
SEED = int(os.environ.get("DUNNAGE_TEST_SEED", "0"))
WORKERS = int(os.environ.get("DUNNAGE_TEST_WORKERS", "1"))


def test_chains_agree_with_numpy(device):
    tally, failures = chains.run(device, COUNT, SEED, fused_every=3, workers=WORKERS)
    assert not failures, "\n".join(sorted(failures, key=len)[:3])
    if COUNT >= USUAL_COUNT:
        kinds = [step.__name__ for step in STEPS] + [
            "large",
            "fused",
            "quantized",
            "guarded results",
        ]
        assert all(tally[kind] for kind in kinds), tally
        assert tally["refused steps"] < COUNT / 10
