"""Facility Support: a message's urgency, its sentiment, and ten categories."""

from typing import Any

from nextprobe.core.excerpts import clip
from nextprobe.evaluators.domains import Invalid, Scored
from nextprobe.evaluators.domains.fixed_model import one_object

PARTS = ("urgency", "sentiment", "categories")
CATEGORIES = (
    "cleaning_services_scheduling",
    "customer_feedback_and_complaints",
    "emergency_repair_services",
    "facility_management_issues",
    "general_inquiries",
    "quality_and_safety_concerns",
    "routine_maintenance_requests",
    "specialized_cleaning_services",
    "sustainability_and_environmental_practices",
    "training_and_support_requests",
)


def grade(reply: str, right: Any) -> Scored:
    """The mean of three parts: the two labels, and the share of the flags that are right."""
    given = one_object(reply)
    parsed: dict[str, Any] = {}
    scores = {}
    for part in ("urgency", "sentiment"):
        if not isinstance(word := given.get(part), str):
            raise Invalid(f"The field {part} must be there, and be one word in quotes.")
        parsed[part] = clip(word.strip().casefold(), 100)
        scores[part] = float(parsed[part] == right[part])
    flags = given.get("categories")
    if not isinstance(flags, dict):
        raise Invalid("The field categories must be there, and be an object.")
    if lacking := [name for name in CATEGORIES if not isinstance(flags.get(name), bool)]:
        raise Invalid(f"These categories are neither true nor false: {', '.join(lacking)}.")
    parsed["categories"] = [name for name in CATEGORIES if flags[name]]
    wrong = set(parsed["categories"]) ^ set(right["categories"])
    scores["categories"] = 1 - len(wrong) / len(CATEGORIES)
    return sum(scores.values()) / len(PARTS), {"scores": scores, "parsed_answer": parsed}
