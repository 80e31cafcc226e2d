"""Pictures that we render and a vision model rates, one aspect at a time."""

import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from nextprobe.core.checks import whole_number
from nextprobe.core.errors import EvaluatorFault, InputError
from nextprobe.core.excerpts import clip
from nextprobe.core.image import inline
from nextprobe.core.model.errors import Overflow
from nextprobe.core.model.messages import Message, Picture, Reply
from nextprobe.core.prompts import Phrases
from nextprobe.evaluators.domains import Invalid, Scored
from nextprobe.evaluators.domains.fixed_model import Bill, FixedModel, billed, one_object

ASKINGS, KEPT_RENDERINGS, MOST_ASPECTS = 3, 32, 50
LONGEST_WORDING, SHOWN_TEXT = 2000, 2000
say = Phrases("domain_vision.toml")


class Rendering(NamedTuple):
    """PNG files by the name of their view; or none, and an "error" among the facts."""

    views: Mapping[str, bytes]
    facts: Mapping[str, Any]


class Jury:
    """The examples and the evaluator of a domain of `kind` "svg" or "cad".

    The test set is the same aspects rated anew, by the second judge if there is one.
    """

    def __init__(
        self,
        kind: str,
        render: Callable[[str], Rendering],
        models: tuple[object, object],
        goal: object,
        aspects: object,
        size: int | None,
    ) -> None:
        self._kind, self._judge = kind, FixedModel(models[0], "vision judge")
        self._second = self._judge
        if models[1] is not None:
            self._second = FixedModel(models[1], "second judge", "second_model")
        self.goal = say(f"{kind}_goal") if goal is None else _wording(goal, "goal")
        if aspects is None:
            aspects = say(f"{kind}_{'own' if goal is None else 'any'}_aspects").splitlines()
        if not (isinstance(aspects, list | tuple) and 0 < len(aspects) <= MOST_ASPECTS):
            raise InputError(f"aspects must be a list of 1 to {MOST_ASPECTS} things to judge.")
        chosen = list(dict.fromkeys(_wording(aspect, "An aspect") for aspect in aspects))
        chosen = chosen[: None if size is None else whole_number(size, "size")]
        self.dataset = [{"aspect": aspect} for aspect in chosen]
        self.test_set = [{"aspect": aspect, "confirming": True} for aspect in chosen]
        # The aspects of one candidate are judged side by side, and wait for one rendering.
        self._slot = functools.lru_cache(KEPT_RENDERINGS)(
            lambda text: (threading.Lock(), functools.cache(lambda: render(text)))
        )
        self._lock = threading.Lock()

    def evaluate(self, candidate: str, example: dict[str, Any]) -> Scored:
        """The judge's rating of one aspect, from 0 to 1."""
        with self._lock:
            lock, rendering = self._slot(candidate)
        with lock:
            views, facts = rendering()
        if not views:
            return 0.0, dict(facts)
        bill = Bill(self._second if example.get("confirming") else self._judge)
        subject = say(f"{self._kind}_subject", views=list(views))
        request = say("request", subject=subject, goal=self.goal, aspect=example["aspect"])
        pictures = tuple(Picture(content, "image/png") for content in views.values())
        rating, comments = _rate(bill, Message("user", request, pictures=pictures))
        images = {name: inline(content) for name, content in views.items()}
        return rating / 100, {"comments": comments, "images": images, **facts, **billed(bill.usage)}


def _rate(bill: Bill, request: Message) -> tuple[float, str]:
    """A judge that gives no rating says nothing of the picture, so that is a fault and no zero."""
    conversation: list[Message | Reply] = [request]
    for _ in range(ASKINGS):
        try:
            reply = bill.ask(conversation)
        except Overflow as error:
            raise EvaluatorFault(f"The {bill.model.role} cannot take pictures: {error}.") from None
        try:
            verdict = one_object(reply.text)
            score: Any = verdict.get("score")
            if type(score) not in (int, float) or not 0 <= score <= 100:
                raise Invalid('"score" is not one number from 0 to 100.')
            return float(score), clip(str(verdict.get("comments", "")), SHOWN_TEXT)
        except Invalid as error:
            reason = str(error)
            said = Reply(clip(reply.text, SHOWN_TEXT))
            conversation = [request, said, Message("user", say("again", reason=reason))]
    raise EvaluatorFault(
        f"The {bill.model.role} gave no usable rating in {ASKINGS} replies. {reason} Choose a "
        "model that can see pictures and write JSON."
    )


def _wording(text: object, name: str) -> str:
    if not (isinstance(text, str) and text.strip() and len(text) <= LONGEST_WORDING):
        raise InputError(f"{name} must be text of 1 to {LONGEST_WORDING:,} characters.")
    return text.strip()
