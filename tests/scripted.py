"""Scripted proposers and a small task for tests of text runs."""

import itertools
import re
import threading

import nextprobe

ENGINE = set(vars(nextprobe.EngineConfig()))
REFLECTION = set(vars(nextprobe.ReflectionConfig()))


def fenced(text):
    return f"```\n{text}\n```"


def current(prompt):
    """The text that a prompt asks to improve."""
    return re.search(r"# The current text.*\n(`+)\n((?s:.*?))\n\1\n", prompt)[2]


class Script:
    """Replies in turn, and then repeats the last. A reply may be a function of the prompt."""

    def __init__(self, *replies):
        self.replies, self.prompts = list(replies), []

    def __call__(self, prompt):
        self.prompts.append(prompt)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if isinstance(reply, BaseException):
            raise reply
        return reply(prompt) if callable(reply) else reply


def writes(*texts):
    return Script(*map(fenced, texts))


def counts():
    """Writes 1, 2, 3 and so on."""
    numbers = itertools.count(1)
    return Script(lambda _: fenced(next(numbers)))


def adds_one():
    return Script(lambda prompt: fenced(int(current(prompt)) + 1))


class Counted:
    """An evaluator that keeps its calls."""

    def __init__(self, score=lambda candidate, example: float(candidate)):
        self.score, self.calls, self._lock = score, [], threading.Lock()

    def __call__(self, candidate, example=None):
        with self._lock:
            self.calls.append((candidate, example))
        return self.score(candidate, example)

    @property
    def repeats(self):
        return len(self.calls) - len(set(self.calls))


def optimize(start, evaluator, lm, budget=20, **options):
    """Options go to whichever part of the call they belong to."""
    engine = {"max_metric_calls": budget} | {k: options.pop(k) for k in ENGINE & set(options)}
    reflection = {"reflection_lm": lm} | {k: options.pop(k) for k in REFLECTION & set(options)}
    top = {k: options.pop(k) for k in set(vars(nextprobe.GEPAConfig())) & set(options)}
    config = nextprobe.GEPAConfig(engine=engine, reflection=reflection, **top)
    return nextprobe.optimize_anything(start, evaluator=evaluator, config=config, **options)
