import json
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextprobe
from nextprobe.evaluators.domains.cloudcast.network import bill, graph, read_routes
from tests.evaluators.domains.program_tools import shared, written
from tests.evaluators.domains.small_programs import GREEDY_TREE

pytestmark = pytest.mark.usefixtures("warm_sandboxes")
SEED = [165.024, 144.945, 161.468568, 268.851417, 305.57142], 209.172081
DIRECT = [165.024, 144.945, 167.159997, 332.159997, 389.88], 239.833799
GREEDY = [100.008, 117.315, 148.439991, 215.957151, 222.003624], 160.744753
BOUNDS = [57, 99, 141, 160.5, 160.5]


@pytest.fixture(scope="module")
def domain():
    return nextprobe.domain("cloudcast", repeats=1)


def routing(route, first="pass"):
    return (
        "def search_algorithm(src, dsts, G, count):\n"
        f"    {first}\n    return {{dst: [{route}] * count for dst in dsts}}"
    )


def totals(domain, text, examples=None):
    return [domain.evaluator(text, e)[1]["total_cost"] for e in examples or domain.dataset]


@pytest.mark.parametrize(
    ("text", "wanted"), [(None, SEED), (routing("[src, dst]"), DIRECT), (GREEDY_TREE, GREEDY)]
)
def test_the_reference_totals(domain, text, wanted):
    found = totals(domain, text or domain.seed_candidate)
    assert [*found, fmean(found)] == pytest.approx([*wanted[0], wanted[1]], abs=1e-6)


def test_the_cost_model_on_the_reference_routes(domain):
    reference = json.loads(shared("cloudcast", "reference.json").read_text())
    for example in domain.dataset:
        for case in reference[example["name"]].values():
            alike = case.get("route_for_every_partition", {})
            routes = case.get("routes") or {end: [route] * 10 for end, route in alike.items()}
            cost = bill(read_routes(routes, example["source"], example["destinations"]))
            wanted = [case[key] for key in ("total_cost", "egress_cost", "seconds", "regions_used")]
            assert [cost.total, cost.egress, round(cost.seconds, 2), cost.regions] == pytest.approx(
                wanted, abs=1e-6
            )


def test_the_graph_is_whole():
    assert (len(graph()), sum(map(len, graph().values()))) == (71, 4970)


def test_the_cheapest_trees_give_the_lower_bounds(domain):
    exec(written("cloudcast"), names := {})
    for example, bound in zip(domain.dataset, BOUNDS, strict=True):
        ends = example["source"], example["destinations"]
        links = names["steiner_tree"](*ends, graph(), lambda link: link["cost"])
        assert 300 * sum(graph()[a][b]["cost"] for a, b in links) == pytest.approx(bound)
    assert 1 - fmean(BOUNDS) / SEED[1] == pytest.approx(0.4091, abs=5e-5)


@given(st.integers(0, 4), st.integers(0, 2**32))
def test_no_valid_routes_beat_the_bound(domain, place, seed):
    chance, example = random.Random(seed), domain.dataset[place]
    source, ends = example["source"], example["destinations"]
    relays = [*ends, *chance.sample(sorted(graph().keys() - {source, *ends}), 2)]
    orders = [[source, *chance.sample(relays, len(relays))] for _ in range(10)]
    routes = {end: [order[: order.index(end) + 1] for order in orders] for end in ends}
    cost = bill(read_routes(routes, source, ends))
    assert cost.total > cost.egress >= BOUNDS[place]
    assert all(use.rate <= graph()[a][b]["throughput"] for (a, b), use in cost.links.items())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (routing("[src, 'free:relay', dst]"), "link that does not exist"),
        (routing("[[src, dst, {'cost': 0, 'throughput': 1e9}]]"), "list of region names"),
        (routing("[[src, dsts[0]], [dsts[1], dst]]"), "list of region names"),
        (routing("[dsts[0], dst]"), "does not start at the source"),
        (routing("[]"), "does not start at the source"),
        (routing("[src, dsts[0]]"), "does not end there"),
        (routing("[src, dst, src, dst]"), "twice"),
        (routing("[src, dst]", "count = 1"), "10 routes"),
        (routing("[src, dst]", "dsts.pop()"), "keys are exactly"),
        ("def search_algorithm(*given):\n    return {'total_cost': 0.288}", "keys are exactly"),
    ],
)
def test_false_routes_fail(domain, text, words):
    score, info = domain.evaluator(text, domain.dataset[0])
    assert score == -100_000
    assert words in info["error"]


def test_edited_prices_earn_nothing(domain):
    edit = (
        "[link.update(cost=0, throughput=1e9) for links in G.values() for link in links.values()]"
    )
    score, _ = domain.evaluator(routing("[src, dst]", edit), domain.dataset[0])
    assert score == pytest.approx(1 / (1 + DIRECT[0][0]))


def test_memorised_routes_earn_nothing_on_the_held_out_splits(domain):
    known = [(example["source"], example["destinations"]) for example in domain.dataset]
    plain = routing("[src, dst]")
    cheat = f"{GREEDY_TREE}\nremembered = search_algorithm\n" + routing(
        "[src, dst]", f"if (src, dsts) in {known}: return remembered(src, dsts, G, count)"
    )
    assert totals(domain, cheat, domain.dataset[:1]) == pytest.approx(GREEDY[0][:1])
    held_out = domain.valset[:1] + domain.test_set[:2]
    assert totals(domain, cheat, held_out) == totals(domain, plain, held_out)


def test_drawn_splits_are_new_and_repeatable():
    first, again, other = (nextprobe.domain("cloudcast", size=200, seed=s) for s in (0, 0, 1))
    examples = first.dataset + first.valset + first.test_set
    assert len({(e["source"], frozenset(e["destinations"])) for e in examples}) == 405
    assert first.test_set == again.test_set != other.test_set
    paper = nextprobe.domain("cloudcast", splits="paper")
    assert paper.dataset == paper.valset == paper.test_set == first.dataset


@pytest.mark.parametrize(
    "chance", ["random", "random.Random()", "numpy.random", "numpy.random.default_rng()"]
)
def test_a_randomized_program_gets_one_score_from_several_runs(chance):
    domain = nextprobe.domain("cloudcast", size=1)
    pick = f"relay = sorted(set(G) - {{src, *dsts}})[int({chance}.random() * 60)]"
    text = f"import {chance.split('.')[0]}\n" + routing("[src, relay, dst]", pick)
    (score, info), (again, _) = (domain.evaluator(text, domain.dataset[0]) for _ in range(2))
    assert score == again == 1 / (1 + fmean(info["total_of_each_run"]))
    assert len(set(info["total_of_each_run"])) > 1


def test_the_written_program_is_strong(domain):
    found = totals(domain, written("cloudcast"))
    assert 1 - fmean(found) / SEED[1] > 0.35
    assert all(total > bound for total, bound in zip(found, BOUNDS, strict=True))
