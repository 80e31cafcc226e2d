"""The cloud regions and their links, the rules for routes, and what a transfer costs."""

import csv
import functools
import math
import reprlib
from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

from nextprobe.evaluators.domains import Invalid, shipped

GIGABYTES, PARTITIONS = 300, 10
MACHINES, MACHINE_PRICE = 2, 0.54 / 3600  # In each region; dollars a second for each.
INBOUND = {"aws": 10, "gcp": 16, "azure": 16}  # Gbit/s for each machine.
OUTBOUND = {"aws": 5, "gcp": 7, "azure": 16}
PARTITION_SIZE = GIGABYTES / PARTITIONS

Link = tuple[str, str]
Graph = dict[str, dict[str, dict[str, float]]]
Routes = dict[str, list[list[str]]]


class Use(NamedTuple):
    """Of one link: the partitions on it, their price, and its rate in Gbit/s under the caps."""

    partitions: int
    cost: float
    rate: float

    @property
    def seconds(self) -> float:
        """The time that it is busy."""
        return self.partitions * PARTITION_SIZE * 8 / self.rate


class Bill(NamedTuple):
    """Costs are in dollars."""

    total: float
    egress: float
    machines: float
    seconds: float
    regions: int
    links: dict[Link, Use]


@functools.cache
def graph() -> Graph:
    """`graph()[a][b]` holds a link's `cost` in dollars a GB and its `throughput` in Gbit/s."""
    prices = {(a, b): float(price) for a, b, price in _rows("cost.csv")}
    links: Graph = {}
    for a, b, bits in _rows("throughput.csv"):
        if a != b:
            link = {"cost": prices[a, b], "throughput": MACHINES * float(bits) / 1e9}
            links.setdefault(a, {})[b] = link
    return links


def _rows(name: str) -> list[list[str]]:
    return list(csv.reader(shipped("cloudcast", name).splitlines()))[1:]


def provider(region: str) -> str:
    """A region's name starts with that of its cloud."""
    return region.partition(":")[0]


def read_routes(answer: Any, source: str, destinations: list[str]) -> Routes:
    """Plain data as a path for each destination and partition, in the destinations' order."""
    if not isinstance(answer, dict) or set(answer) != set(destinations):
        found = list(answer) if isinstance(answer, dict) else answer
        raise Invalid(
            f"Return a dict whose keys are exactly {destinations}, not {reprlib.repr(found)}."
        )
    for end in destinations:
        if not isinstance(answer[end], list) or len(answer[end]) != PARTITIONS:
            raise Invalid(f"{end} needs a list of {PARTITIONS} routes, one for each partition.")
        for partition, route in enumerate(answer[end]):
            if flaw := _flaw(route, source, end):
                raise Invalid(f"The route of partition {partition} to {end} {flaw}.")
    return {end: answer[end] for end in destinations}


def _flaw(route: Any, source: str, end: str) -> str:
    if not isinstance(route, list) or not all(isinstance(stop, str) for stop in route):
        return f"must be a list of region names, not {reprlib.repr(route)}"
    if route[:1] != [source]:
        return f"does not start at the source, {source}"
    if route[-1] != end:
        return "does not end there"
    if len(set(route)) < len(route):
        return "visits a region twice"
    for a, b in pairwise(route):
        if b not in graph()[a]:
            return f"uses a link that does not exist, from {a} to {reprlib.repr(b)}"
    return ""


def bill(routes: Routes) -> Bill:
    """What valid routes cost. A partition pays for a link once, for however many destinations."""
    carried: dict[Link, set[int]] = defaultdict(set)
    for paths in routes.values():
        for partition, path in enumerate(paths):
            for link in pairwise(path):
                carried[link].add(partition)
    regions = list(dict.fromkeys(region for link in carried for region in link))
    rates = {(a, b): graph()[a][b]["throughput"] for a, b in carried}
    for region in regions:
        for side, caps in ((1, INBOUND), (0, OUTBOUND)):
            sharing = [link for link in rates if link[side] == region]
            cap = MACHINES * caps[provider(region)]
            if sum(rates[link] for link in sharing) > cap:
                rates |= {link: min(rates[link], cap / len(sharing)) for link in sharing}
    links = {
        (a, b): Use(len(held), len(held) * PARTITION_SIZE * graph()[a][b]["cost"], rates[a, b])
        for (a, b), held in carried.items()
    }
    seconds = max(use.seconds for use in links.values())
    egress = math.fsum(use.cost for use in links.values())
    machines = len(regions) * MACHINES * MACHINE_PRICE * round(seconds, 2)
    return Bill(egress + machines, egress, machines, seconds, len(regions), links)
