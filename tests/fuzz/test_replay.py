"""Seeds, past findings and a few seeded mutations go through every target, with no atheris."""

from random import Random

import pytest

from tests.fuzz.mutation import Mutator
from tests.fuzz.targets import TARGETS

MUTATIONS = 60
# The largest file that is read. At this size, a parser that is quadratic again never finishes.
LARGEST = 2**20 - 4096


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_their_mutations_pass(name):
    target, random = TARGETS[name], Random(name)
    mutator = Mutator(target, random)
    for value in (*target.seeds, *(mutator.mutated(random.choice(target.seeds)) for _ in range(MUTATIONS))):
        target.run(value)


@pytest.mark.parametrize("name", [name for name, target in TARGETS.items() if target.findings])
def test_past_findings_stay_fixed(name):
    for value in TARGETS[name].findings:
        TARGETS[name].run(value, LARGEST)
