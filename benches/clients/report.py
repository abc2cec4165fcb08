"""Prints medians of the lines `WHAT <tab> RATE <tab> RIVAL'S RATE`, one for each round."""

import sys
from collections import defaultdict
from statistics import median

rounds: dict[str, list[tuple[float, float]]] = defaultdict(list)
for line in sys.stdin:
    what, ours, theirs = line.split("\t")
    rounds[what].append((float(ours), float(theirs)))

print(f"{'Million a second':<56}{'idmint':>8}{'rival':>8}{'ratio':>8}")
for what, pairs in rounds.items():
    rate, rival = (median(rates) / 1e6 for rates in zip(*pairs, strict=True))
    print(f"{what:<56}{rate:8.2f}{rival:8.2f}{median(a / b for a, b in pairs):8.2f}")
