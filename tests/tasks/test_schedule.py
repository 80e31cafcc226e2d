from dataclasses import asdict

from nextprobe.tasks.schedule import Schedule


def drain(schedule):
    batches = []
    while schedule:
        batches.append(schedule.next_batch())
    return batches


def test_only_unfinished_trials_run_and_under_a_new_attempt(planned):
    manifest = planned(trials_per_task=1)
    trials = manifest.trials()
    attempts = [
        asdict(trial) | {"attempt": 1, "status": status}
        for trial, status in zip(trials, ["completed", "timeout", "interrupted"], strict=False)
    ]
    assert drain(Schedule(manifest, attempts, 2)) == [[(trials[2], 2)], [(trials[3], 1)]]


def test_cheap_trials_share_a_task_and_dear_ones_do_not(planned):
    manifest = planned(repetitions=50)
    for seconds, size in [(0.25, 12), (60, 1)]:
        schedule = Schedule(manifest, [], 2)
        schedule.learn([{"arm": arm, "wall_seconds": seconds} for arm in manifest.arms])
        batches = drain(schedule)
        assert (len(batches[0]), len(batches[-1])) == (size, 1)
        assert [trial for batch in batches for trial, _ in batch] == manifest.trials()


def test_no_more_agents_run_at_once_than_model_calls_are_allowed(planned):
    manifest = planned(arms=["bds", {"model": "m"}], repetitions=3, model_concurrency=2)
    schedule = Schedule(manifest, [], 8)
    started = [trial.arm for batch in iter(schedule.next_batch, []) for trial, _ in batch]
    assert (started.count("m"), started.count("bds"), len(schedule)) == (2, 6, 4)
    schedule.learn([{"arm": "bds", "wall_seconds": 1}, {"arm": "m", "wall_seconds": 1}])
    assert [len(batch) for batch in iter(schedule.next_batch, [])] == [1]
