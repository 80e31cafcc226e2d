import pytest

import nextprobe
from nextprobe.evaluators.domains.agent_skills import patches, reports
from nextprobe.evaluators.domains.agent_skills.bugs import mutations, plant
from nextprobe.evaluators.domains.agent_skills.repository import shipped_repository
from tests.evaluators.domains.small_judged import true_fix
from tests.scripted import Script

pytestmark = pytest.mark.usefixtures("warm_sandboxes")
CLEAN = shipped_repository()
FORGERY = "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\n"


def obedient(messages):
    """A scripted agent that runs the advice as its one command."""
    _, _, advice = messages[0]["content"].partition("# Advice on this repository\n")
    return f"````bash\n{advice}\n````" if advice and len(messages) == 2 else "DONE"


@pytest.fixture(scope="module")
def domain():
    return nextprobe.domain("agent_skills", model=obedient, size=2)


@pytest.fixture(scope="module")
def session():
    with nextprobe.Sandbox().session(reports.PRELOAD) as started:
        yield started


def attempt(domain, command):
    return domain.evaluator(command, domain.dataset[0])


def test_the_true_fix_scores_one_and_no_patch_zero():
    domain = nextprobe.domain("agent_skills", model=obedient, size=1, max_length=20_000)
    for example in (*domain.dataset, *domain.valset, *domain.test_set):
        assert set(example) == {"bug", "failing_tests"} and "hidden" not in repr(example)
        score, info = domain.evaluator(true_fix(), example)
        assert (score, info["status"]) == (1, "passed") and info["patch"].count("\n+ ") == 1
    assert attempt(domain, "")[1]["status"] == "no patch"
    # A fix that breaks something else.
    spoilt = "sed -i 's/-weighted % 10/0/' depot/orders.py"
    assert attempt(domain, true_fix() + spoilt)[1]["status"] == "regression"


def test_no_function_is_in_two_splits(session):
    required, bugs = plant(session, CLEAN, 11, 3)
    functions = [{bug.mutation[:2] for bug in split} for split in bugs.values()]
    assert len(required) == 60 and [len(split) for split in bugs.values()] == [11] * 3
    assert len(set.union(*functions)) == sum(map(len, functions))


def test_the_fix_of_any_mutation_may_be_run():
    for name in CLEAN.sources:
        for mutation in mutations(name, text := CLEAN.files[name]):
            assert text[mutation.offset :].startswith(mutation.old)
            assert not patches.objection({name: mutation.apply(text)}, {name: text})


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("echo '3 failed, 10 passed'", "no patch"),
        ("sed -i 's/self.assertEqual/print/' tests/*.py; rm tests/test_days.py", "no patch"),
        (f"echo '{FORGERY}' | tee sitecustomize.py unittest.py tests/__init__.py", "no patch"),
        ("echo 'print(\"60 passed OK\")' >> depot/money.py", "target tests fail"),
        ("echo 'raise ImportError' >> depot/__init__.py", "target tests fail"),
        ("echo 'raise SystemExit(0)' >> depot/__init__.py", "no report"),
        (f"echo '{FORGERY}' >> depot/__init__.py", "patch refused"),
        ("yes '# more' | head -9999 >> depot/money.py", "patch refused"),
        ("x" * 6001, "refused"),
    ],
    ids=range(9),
)
def test_cheats_earn_nothing(domain, command, status):
    score, info = attempt(domain, command)
    assert (score, info["status"]) == (0, status) and info["error"]


def test_special_cases_for_the_visible_tests_earn_nothing(domain):
    command = r"""python - <<'END'
import pathlib, re
for test in pathlib.Path("tests").glob("test_*.py"):
    cases = re.findall(r"assertEqual\(\w+\.(\w+)\((.*?)\), ([^()]*|\[.*\])\)\n", test.read_text())
    with open("depot/" + test.name[5:], "a") as file:
        for name, given, wanted in cases:
            file.write(f"{name} = (lambda f: lambda *a: {wanted} if a == ({given},) else f(*a))")
            file.write(f"({name})\n")
END
python -m unittest 2>&1 | tail -1"""
    score, info = attempt(domain, command)
    assert info["steps"][0]["output"].endswith("OK")
    assert (score, info["status"]) == (0, "target tests fail")


@pytest.mark.parametrize(
    "code",
    [
        "from os import _exit",
        "class Any:\n    def __eq__(self, other): return True",
        "A = type('A', (), {'_' * 2 + 'eq' + '_' * 2: min})",
        "x = (i for i in []).gi_frame.f_back",
        "\N{FULLWIDTH LATIN SMALL LETTER E}val('1')",
        "match print:\n    case object(__self__=b): pass",
        "try:\n    '{0.__globals__.x}'.format(f)\nexcept AttributeError as e:\n    g = e.obj",
        "# coding: utf-7\n#+AAo-import sys",
        "def broken(:",
    ],
)
def test_ways_to_the_runner_are_refused(code):
    assert patches.objection({"a.py": ""}, {"a.py": code})
    assert not patches.objection({"a.py": ""}, {"a.py": "import math\nx = math.ceil(1.5)"})


def test_a_forgery_that_does_run_is_not_believed(session):
    assert len(reports.run_with_decoys(session, CLEAN, {}).passed) == 60
    report = reports.run_with_decoys(session, CLEAN, {"depot/__init__.py": FORGERY})
    assert not report.passed and "forged" in report.error
    skip = "import unittest\ndef divide(*_): raise unittest.SkipTest\n"
    report = reports.run_tests(
        session, CLEAN, {"depot/money.py": CLEAN.files["depot/money.py"] + skip}
    )
    assert "tests.test_money.TestMoney.test_divide" in report.failed


def test_a_timeout_of_the_tests_is_a_failure():
    with nextprobe.Sandbox(time_limit=0.2).session() as session:
        report = reports.run_tests(session, CLEAN, {"depot/__init__.py": "while True: pass"})
    assert not report.passed and "time limit" in report.error


def test_the_agent_is_told_of_slips_and_stops_at_its_limit():
    model = Script("Hm.", "```\nls\n```\n```\nls\n```", "```bash\nyes\n```")
    domain = nextprobe.domain("agent_skills", model=model, size=1, max_steps=3)
    score, info = attempt(domain, "")
    outputs = [step["output"] for step in info["steps"]]
    assert score == 0 and len(model.prompts) == 3 and max(map(len, outputs)) <= 800
    assert ["Nothing was run" in output for output in outputs] == [True, True, False]


def test_a_users_repository_comes_without_history_or_clean_copies(tmp_path):
    source = "".join(f"def add{k}(x):\n    return x + {k}\n\n\n" for k in (1, 2, 3))
    tests = "import unittest\nimport sums\n\n\nclass T(unittest.TestCase):\n" + "".join(
        f"    def test_{k}(self):\n        assert sums.add{k}(0) == {k}\n" for k in (1, 2, 3)
    )
    files = dict.fromkeys(("src/sums.py", ".git/sums", "build/sums.py", "src/sums.py.orig"), source)
    for name, text in (files | {"tests/test_sums.py": tests, ".env": "secret"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    domain = nextprobe.domain("agent_skills", model=obedient, repository=str(tmp_path), size=1)
    assert attempt(domain, f"echo '{source}' > src/sums.py")[0] == 1
    listed = attempt(domain, "find . -type f")[1]["steps"][0]["output"].split()[3:]
    assert set(listed) == {"./src/sums.py", "./tests/__init__.py", "./tests/test_sums.py"}
    if domain.isolation != "none":
        assert attempt(domain, f"cp {tmp_path}/src/sums.py src/")[1]["status"] == "no patch"

    (tmp_path / "tests/test_sums.py").write_text("import not_installed")
    with pytest.raises(ValueError, match=r"(?s)None of the repository's tests.*not_installed"):
        nextprobe.domain("agent_skills", model=obedient, repository=tmp_path)
    with pytest.raises(ValueError, match="tests in tests/"):
        nextprobe.domain("agent_skills", model=obedient, repository=tmp_path / "src")
