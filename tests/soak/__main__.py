"""Run the two seeded campaigns: single faults on lab hosts, then long sequences of mixed operations."""

import argparse
import signal
import sys

from tests.soak.faults.campaign import Campaign as FaultCampaign
from tests.soak.sequences.campaign import Campaign as SequenceCampaign
from tests.support.releases import ROOT

LOGS = ROOT / ".cache" / "soak"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("campaign", nargs="?", choices=("faults", "sequences"), help="run only this one")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--hosts", type=int, default=4, help="hosts that share the work (default 4)")
    faults = parser.add_argument_group("faults")
    faults.add_argument("--runs", type=int, default=200, help="how many faults have to land (default 200)")
    faults.add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="replay these runs of the seed")
    sequences = parser.add_argument_group("sequences")
    sequences.add_argument("--steps", type=int, default=1000, help="how many steps to check (default 1000)")
    sequences.add_argument("--sequence", type=int, nargs="+", metavar="NUMBER", help="replay these sequences")
    version = sequences.add_mutually_exclusive_group()
    version.add_argument("--commit", help="drive this commit of the collection")
    version.add_argument("--checkout", metavar="DIRECTORY", help="drive the collection in this directory")
    options = parser.parse_args()
    if options.only:
        options.campaign = "faults"
    elif options.sequence or options.commit or options.checkout:
        options.campaign = "sequences"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    LOGS.mkdir(parents=True, exist_ok=True)
    campaigns = {"faults": FaultCampaign, "sequences": SequenceCampaign}
    held = [kind(options, LOGS).run() for name, kind in campaigns.items() if options.campaign in (None, name)]
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
