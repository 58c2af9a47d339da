"""A short slice of `make missions`."""

from tests.campaigns.missions import Campaign


def test_seeded_deploys_end_no_mission_and_all_land(host, robot):
    tally = Campaign(host, robot, seed=1).run(3)
    assert tally["deploys"] == 3 and tally["missions"] > 3
