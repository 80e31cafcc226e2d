"""`nextprobe show` on text runs, all with scripted or simulated proposers."""

import base64
import json
import math
import re
import signal
import subprocess
import sys
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest

import nextprobe
from benchmarks.text.simulated import Graded, ManyTasks
from nextprobe.cli.main import main
from nextprobe.core import journal
from nextprobe.core.image import inline
from nextprobe.jobs.viewing import cards
from nextprobe.jobs.viewing.record import TextRecord
from nextprobe.jobs.viewing.text_page import MOST_CARDS
from nextprobe.solvers.text.store import FORMAT, Store

pytestmark = pytest.mark.usefixtures("home")

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture
def undrawn(monkeypatch):
    """Plots are made, but not turned into pixels, which takes most of the time."""
    monkeypatch.setattr("nextprobe.jobs.viewing.text_page.embedded", lambda figure: "")


class Page(HTMLParser):
    """Reading one checks that it has no script, no other file and no broken link."""

    def __init__(self, path):
        super().__init__()
        self.html, self.tags, self.text = Path(path).read_text(), [], ""
        self.feed(self.html)
        self.cards = [own["id"] for _, own in self.tags if "id" in own]
        self.images = [own for tag, own in self.tags if tag == "img"]
        assert not {tag for tag, _ in self.tags} & {"script", "link", "iframe", "object"}
        assert all(re.match("data:image/(png|jpeg);base64,", own["src"]) for own in self.images)
        links = {own["href"] for _, own in self.tags if "href" in own}
        assert links <= {f"#{card}" for card in self.cards}

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def card(self, id):
        return self.html.partition(f'id="c{id}"')[2].partition('class="card')[0]

    def plots(self):
        return [own["alt"] for own in self.images if own["alt"].startswith("Score")]


def show(capsys, *arguments):
    capsys.readouterr()
    assert main(["show", "run", "--json", *arguments]) == 0
    summary = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    return summary, Page(summary["page"])


def scripted(*texts):
    replies = iter(texts)
    return lambda prompt: f"```\n{next(replies)}\n```"


def optimize(seed, evaluator, proposer, calls, sections=(), **arguments):
    engine = {"run_dir": "run", "max_metric_calls": calls, "parallel": False}
    config = nextprobe.GEPAConfig(
        engine=engine | {"raise_on_exception": False},
        reflection={"reflection_lm": proposer},
        **dict(sections),
    )
    return nextprobe.optimize_anything(seed, evaluator=evaluator, config=config, **arguments)


def test_a_single_task_run_with_a_failure_costs_and_images(capsys):
    def evaluate(candidate):
        if "crash" in candidate:
            raise ValueError("<script>error")
        drawing = base64.b64encode(b"<svg><script>drawn</script></svg>").decode()
        return -1 / len(candidate), {
            "<script>key": "<script>value",
            "images": [
                inline(PIXEL),
                nextprobe.Image(url="http://127.0.0.1:1/a.png"),
                nextprobe.Image(base64_data=drawing, media_type="image/svg+xml"),
            ],
            "evaluation_cost": 0.25,
        }

    proposer = scripted("crash", "=say <script>hello now")
    optimize("=say hi now", evaluate, proposer, 3, objective="<script>aim")
    summary, page = show(capsys, "--csv", "run.csv")
    assert (summary["seed_score"], summary["best_score"]) == (-1 / 11, -1 / 22)
    assert (summary["best_idx"], summary["failed"], summary["cost"]) == (1, 1, 0.5)
    assert page.plots() == ["Score against evaluations", "Score against cost"]
    assert "<del> hi</del><ins> &lt;script&gt;hello</ins>" in page.card(2)
    assert "```\n=say &lt;script&gt;hello now" in page.card(2)
    assert page.card(2).count("<img") == 1
    for words in ("Draft 1", "Not loaded: http://127.0.0.1:1/a.png", "svg+xml is not a raster"):
        assert words in page.text
    assert all(f"<script>{word}" in page.text for word in ("error", "key", "value", "aim"))
    table = pd.read_csv("run.csv")
    assert " ".join(table) == "evaluation candidate split example score cost seconds status"
    assert table["candidate"].tolist() == ["0", "draft 1", "1"]
    assert table["status"].tolist() == ["ok", "failed", "ok"]
    assert table["score"][0] == pytest.approx(-1 / 11) and math.isnan(table["score"][1])


def test_a_generalization_run_agrees_with_its_result(capsys):
    task = Graded(0, 30)
    arguments = task.arguments | {"test_set": task.unseen[:5]}
    result = optimize(task.seed, task.evaluate, task.propose, 300, **arguments)
    summary, page = show(capsys)
    assert (summary["best_idx"], summary["best_score"]) == (result.best_idx, result.best_score)
    assert summary["test"] == result.test._asdict()
    assert (summary["model_calls"], summary["cost"]) == (result.model_calls, None)
    assert page.plots() == ["Score against evaluations"]
    assert "partly scored" in page.text and result.best_candidate in page.text
    frame = TextRecord(Path("run")).frame
    assert frame.index.tolist() == list(range(1, result.total_metric_calls + 1))
    own = frame[(frame["candidate"] == str(result.best_idx)) & (frame["split"] == "val")]
    assert own.set_index("example")["score"].to_dict() == result.val_subscores[result.best_idx]
    assert sorted(frame.loc[frame["split"] == "test", "example"]) == sorted([*range(5)] * 2)
    frame.to_parquet("run.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("run.parquet"), frame)
    assert main(["show", "run"]) == 0
    printed = capsys.readouterr().out
    assert re.search("Mode: generalization\nScore: .* -> .*validation.\nTest.*95% interv", printed)


def test_a_multi_task_run_names_each_tasks_best_and_draws_merges(capsys, undrawn):
    task, sections = ManyTasks(0, 10), {"merge": nextprobe.MergeConfig()}
    result = optimize(task.seed, task.evaluate, task.propose, 300, sections, **task.arguments)
    _, page = show(capsys)
    bests = re.findall(r'<td class="text"><a href="#c\d+">candidate (\d+)', page.html)
    assert list(map(int, bests)) == result.best_idx_per_task
    assert re.search(r"merged from candidate \d+ and candidate \d+", page.text)
    assert re.search('<path class="edge[ a-z]* merge"', page.html)


def test_a_seedless_run_gives_seed_draft_and_revision_their_own_replies(capsys, undrawn):
    proposer, sections = scripted("a", "bb", "ccc"), {"refiner": nextprobe.RefinerConfig()}
    optimize(None, lambda text: len(text), proposer, 3, sections, objective="Be long.")
    _, page = show(capsys)
    for id, text in enumerate(("a", "bb", "ccc")):
        assert f"Reply</summary><pre><span>```\n{text}\n```" in page.card(id)
    assert '<path class="edge line refine"' in page.html


def test_only_the_changed_one_of_named_parts_has_a_difference(capsys, undrawn):
    seed = {"<b>code": "a = 1\nb = 2\n", "prompt": "Stay."}
    optimize(seed, lambda parts: len(parts["<b>code"]), scripted("a = 1\nb = 20"), 2)
    _, page = show(capsys)
    changes = page.card(1).partition("Its text")[0]
    assert "&lt;b&gt;code" in changes and "Stay." not in changes
    assert "<del>b = 2\n</del><ins>b = 20\n</ins>" in changes


def test_a_run_without_a_candidate_shows_its_unusable_attempts(capsys):
    with pytest.raises(RuntimeError, match="no usable reply"):
        optimize(None, lambda text: 0, lambda prompt: "```\n<script>cut", 5, objective="Write.")
    summary, page = show(capsys, "--csv", "run.csv")
    assert (summary["candidates"], summary["best_score"]) == (0, None)
    assert "No candidate yet" in page.text and "<script>cut" in page.text
    assert len(re.findall('<p class="bad">.+</p>', page.html)) == summary["attempts"]["unusable"]
    assert pd.read_csv("run.csv").empty


def test_a_journal_that_is_still_empty(capsys):
    with closing(Store(Path("run"))):
        assert main(["show", "run"]) == 0
    assert "Evaluations: 0\n" in capsys.readouterr().out


def test_a_run_in_which_every_evaluation_failed(capsys):
    with pytest.warns(UserWarning, match="Every evaluation failed"):
        optimize("a", lambda text: math.nan, scripted("b"), 2)
    summary, page = show(capsys)
    assert (summary["best_score"], summary["failed"], summary["success"]) == (None, 2, False)
    assert "<h1>No score</h1>" in page.html


def test_a_run_is_shown_while_it_goes_on(capsys, undrawn):
    seen = []

    def evaluate(text):
        seen.append(show(capsys))
        return len(text)

    assert optimize("a", evaluate, scripted("bb"), 2).best_candidate == "bb"
    figures = [(own["spent"], own["unfinished"], own["best_score"]) for own, _ in seen]
    assert figures == [(1, 1, None), (2, 1, 1)]
    assert "Reply" in seen[1][1].card(1)


def test_a_killed_run(capsys, undrawn):
    program = """if True:
        import os, nextprobe
        config = nextprobe.GEPAConfig(
            engine={"run_dir": "run", "max_metric_calls": 5},
            reflection={"reflection_lm": lambda prompt: "```\\nb\\n```"},
        )
        evaluate = lambda text: 1 if text == "a" else os.kill(os.getpid(), 9)
        nextprobe.optimize_anything("a", evaluator=evaluate, config=config)
    """
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == -signal.SIGKILL
    summary, page = show(capsys)
    assert (summary["ended"], summary["best_score"]) == (False, 1)
    assert "Best so far" in page.text and "can be resumed" in page.text
    assert TextRecord(Path("run")).frame["status"].tolist() == ["ok", "unfinished"]


def test_long_side_information_and_large_images_are_bounded(capsys, undrawn, monkeypatch):
    monkeypatch.setattr(cards, "PICTURE_BYTES", 1500)

    def evaluate(text):
        image = inline(PIXEL + text.encode() * 400)
        return len(text), {"log": "x" * 250_000, "error": "the cause", "image": image}

    optimize("a", evaluate, scripted("bb", "ccc"), 3)
    _, page = show(capsys)
    assert all(len(page.card(id)) < 30_000 and "the cause" in page.card(id) for id in range(3))
    assert "<img" in page.card(2) and "to keep the page small" in page.card(0)


def test_ten_thousand_candidates_give_a_small_page_that_says_what_is_left_out(capsys, undrawn):
    size, winner, rows = 10_000, 5000, []
    for k in range(size):
        text, parents = json.dumps({"current_candidate": f"text {k}"}), [k - 1][:k]
        candidate = k, text, json.dumps(parents), "reflect" if k else "seed", k, k
        evaluation = k, k, 0, 0.0, 1.0, -abs(k - winner), '{"note": "n"}', "{}", 0.0
        rows.append(("INSERT INTO candidates VALUES (?, ?, ?, ?, ?, ?)", candidate))
        rows.append(("INSERT INTO evaluations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", evaluation))
    rows.append(("INSERT INTO standings VALUES (1, ?, 0, ?, ?, 0)", (winner + 1, winner, winner)))
    with closing(journal.Journal(Path("run"), FORMAT)) as written:
        written.write(rows)
    summary, page = show(capsys)
    assert (summary["candidates"], len(page.cards)) == (size, MOST_CARDS)
    assert {"c0", "c4999", "c5000", "c5001", "c9999"} <= set(page.cards)
    assert "(60 of its 5,001)" in page.text and "The other 9,850 are left out" in page.text
    assert len(page.html) < 500_000
