"""What the benchmarks measure, and how the results are printed."""

import statistics
from collections import defaultdict
from dataclasses import dataclass

OURS = "agent"
HTCONDOR = "HTCondor"


@dataclass(frozen=True)
class Measure:
    """One row. `at_least` and `at_most` bound the ratio of our median to the peer's; `below` bounds ours."""

    title: str
    unit: str
    peer: str | None = HTCONDOR
    at_least: float | None = None
    at_most: float | None = None
    below: float | None = None

    def verdict(self, ours, ratio):
        if self.below is not None:
            target, met = f"under {self.below:g} {self.unit}", ours < self.below
        elif self.at_least is not None and ratio is not None:
            target, met = f"at least {self.at_least:g}", ratio >= self.at_least
        elif self.at_most is not None and ratio is not None:
            target, met = f"at most {self.at_most:g}", ratio <= self.at_most
        else:
            return ""
        return f"target {target}: {'met' if met else 'MISSED'}"


def number(value):
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Results:
    """Every round's value of each measure, by side: OURS, HTCONDOR or any other name."""

    def __init__(self):
        self.values = defaultdict(lambda: defaultdict(list))

    def add(self, measure, side, value):
        self.values[measure][side].append(value)

    def median(self, measure, side):
        values = self.values[measure].get(side)
        return statistics.median(values) if values else None

    def ratio(self, measure):
        ours, peer = self.median(measure, OURS), self.median(measure, measure.peer)
        return ours / peer if ours is not None and peer else None

    def lines(self):
        for measure, sides in self.values.items():
            yield f"{measure.title} ({measure.unit})"
            for side, values in sides.items():
                spread = f"{number(min(values))} to {number(max(values))}"
                yield f"  {side:<34} {number(statistics.median(values)):>8}   {spread}"
            ratio = self.ratio(measure)
            verdict = measure.verdict(self.median(measure, OURS), ratio) if OURS in sides else ""
            if ratio is not None:
                yield f"  {'ratio':<34} {number(ratio):>8}   {verdict}".rstrip()
            elif verdict:
                yield f"  {'':<34} {'':>8}   {verdict}"

    def as_json(self):
        return [
            {"title": measure.title, "unit": measure.unit, "ratio": self.ratio(measure), "values": sides}
            for measure, sides in self.values.items()
        ]
