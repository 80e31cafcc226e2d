from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nextprobe.core.errors import RunFailed
from nextprobe.tasks.dispatch.schedule import Schedule
from nextprobe.tasks.storage.attempts import key_of, select


def ended(job, status="completed", seconds=0.01, objective=0.0):
    times = {"wall_seconds": seconds, "objective_seconds": objective}
    counts = {"budget": 100, "evaluations": 100}
    key = job[0]._asdict() | {"attempt": job[1]}
    return key | {"status": status, "error": None} | times | counts


def drive(schedule, run=ended):
    """One worker takes every batch. Give the batches, and the summaries of their attempts."""
    batches, summaries = [], []
    while jobs := schedule.next_batch(1):
        batches.append(jobs)
        summaries += (new := [run(job) for job in jobs])
        schedule.learn(jobs, new)
    return batches, summaries


@pytest.mark.parametrize(
    ("retries", "due"),
    [
        ({}, ["interrupted", "outage", "crashed"]),
        (0, ["interrupted", "outage"]),
        ({"Timeout": 2, "crashed": 0}, ["interrupted", "outage", "timeout"]),
        (1, ["interrupted", "outage", "crashed", "timeout", "error"]),
    ],
)
def test_trials_run_again_as_the_manifest_says(planned, retries, due):
    manifest = planned(retries=retries, repetitions=3, names=["ROSENBR"])
    statuses = ["interrupted", "outage", "crashed", "timeout", "error", "completed"]
    past = dict(zip(manifest.trials(), statuses, strict=True))
    batches, _ = drive(Schedule(manifest, [ended((t, 1), status) for t, status in past.items()]))
    assert {past[trial]: n for batch in batches for trial, n in batch} == dict.fromkeys(due, 2)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.randoms(use_true_random=False), st.integers(0, 2))
def test_whatever_fails_each_trial_ends_with_its_last_attempt_selected(planned, rng, retries):
    manifest, summaries = planned(retries=retries, repetitions=2), []
    for _ in range(2):
        chances = "completed", "error", "timeout", "crashed"
        _, new = drive(Schedule(manifest, summaries), lambda j, c=chances: ended(j, rng.choice(c)))
        assert not (summaries and new), "a second run has nothing to do"
        summaries += new
    selected = select(summaries, manifest)
    assert selected.keys() == set(manifest.trials())
    for trial, row in selected.items():
        attempts = [summary for summary in summaries if key_of(summary).trial == trial]
        *earlier, last = (summary["status"] for summary in attempts)
        assert [summary["attempt"] for summary in attempts] == list(range(1, len(attempts) + 1))
        assert row is attempts[-1]
        assert "completed" not in earlier
        assert max(Counter(earlier).values(), default=0) <= retries
        assert last == "completed" or earlier.count(last) == retries


def test_an_outage_waits_for_the_next_run_and_lost_workers_are_not_fed_forever(planned):
    manifest = planned(names=["ROSENBR"])
    assert len(drive(Schedule(manifest, []), lambda job: ended(job, "outage"))[1]) == 2
    with pytest.raises(RunFailed, match="5 workers were lost"):
        drive(Schedule(manifest, []), lambda job: ended(job, "interrupted"))


def test_trials_that_a_task_did_not_begin_keep_their_attempt(planned):
    schedule = Schedule(planned(trials_per_task=4), [])
    jobs = schedule.next_batch(1)
    assert schedule.learn(jobs, [ended(jobs[0])]) == [ended(jobs[0])]
    assert set(schedule.next_batch(1)) == set(jobs[1:])


def test_cheap_trials_share_a_task_and_dear_ones_do_not(planned):
    manifest = planned(repetitions=50)
    for seconds, size in [(0.25, 12), (60, 1)]:
        batches, _ = drive(Schedule(manifest, []), lambda job, s=seconds: ended(job, seconds=s))
        assert (len(batches[0]), max(map(len, batches))) == (1, pytest.approx(size, abs=1))
        assert len(batches[-1]) <= 2
        assert Counter(t for batch in batches for t, _ in batch) == Counter(manifest.trials())


def test_after_one_look_at_each_arm_and_problem_long_trials_lead(planned):
    names = ["ROSENBR", "BEALE", "CUBE"]
    manifest = planned(repetitions=4, trials_per_task=1, names=names)

    def run(job):
        objective = {"ROSENBR": 1, "BEALE": 4, "CUBE": 20}[job[0].problem]
        return ended(job, "completed", objective + 10 * (job[0].arm == "powell"), objective)

    _, summaries = drive(Schedule(manifest, []), run)
    assert {row["problem"] for row in summaries[:4]} == set(names)
    seconds = [row["wall_seconds"] for row in summaries[4:]]
    assert seconds == sorted(seconds, reverse=True)


def test_no_more_agents_run_at_once_than_model_calls_are_allowed(planned):
    manifest = planned(arms=["bds", {"model": "m"}], repetitions=3, model_concurrency=2)
    schedule = Schedule(manifest, [])
    batches = list(iter(lambda: schedule.next_batch(8), []))
    started = [trial.arm for batch in batches for trial, _ in batch]
    assert (started[:3], started.count("bds"), len(schedule)) == (["m", "m", "bds"], 6, 4)
    schedule.learn(batches[0], [ended(batches[0][0])])
    assert [len(batch) for batch in iter(lambda: schedule.next_batch(8), [])] == [1]
