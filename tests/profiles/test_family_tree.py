from nextprobe.profiles.family_tree import Member, lay_out


def family(*parents):
    return [Member(k, k, own, "reflect", 0.0, True, False, 0, 0.0) for k, own in enumerate(parents)]


def test_the_winners_line_runs_along_the_top_and_a_merge_follows_both_parents():
    tree = lay_out(family([], [0], [0], [1], [2, 3]), range(5), {0, 2, 4})
    at = {node.member.id: node for node in tree.nodes}
    assert at[0].y == at[2].y == at[4].y < min(at[1].y, at[3].y)
    assert len({(node.x, node.y) for node in tree.nodes}) == 5
    assert all(edge.start.x < edge.end.x < tree.width for edge in tree.edges)
    line = [(edge.start.member.id, edge.end.member.id) for edge in tree.edges if edge.on_line]
    assert line == [(0, 2), (2, 4)]


def test_an_edge_skips_those_that_are_left_out():
    tree = lay_out(family([], [0], [1], [2]), {0, 2, 3}, {0, 1, 2, 3})
    edges = [(edge.start.member.id, edge.end.member.id, edge.skips) for edge in tree.edges]
    assert edges == [(0, 2, True), (2, 3, False)]
