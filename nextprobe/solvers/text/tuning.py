"""The search's tuned constants. docs/text-method.md has the evidence for them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """The depth is the most of `least_depth` and the two shares of evaluations."""

    # Minibatches
    minibatch: int = 3
    scan: int = 3  # Minibatches' worth of examples to try in search of failures.

    # Racing
    first_look: int = 3
    least_depth: int = 8
    depth_of_budget: float = 0.01
    depth_of_spent: float = 0.05
    hopeless: float = 0.15  # A runner stops when its chance to win is below this.
    prior_examples: float = 4.0  # The weight of the belief that a child is like its parent.
    checkpoint: float = 8.0  # Validation sets' worth of spending between full scorings.
    finalists: int = 3

    # Parents
    leader_share: float = 0.5  # Of the proposals; the others go by frontier frequency.
    least_rounds: int = 4
    rounds_with_examples: int = 40
    most_at_once: int = 16
    merge_every: int = 6

    # Constants: their axes. A step is a share of the number, or of its logarithm's unit.
    most_numbers: int = 100
    digits: int = 6  # Significant ones, unless the number was written with more.
    step: float = 0.5
    step_of_range: float = 0.2
    log_ratio: float = 10.0  # A positive range this wide is crossed by factors.
    reach: float = 1e8  # The largest factor by which a number without a range may change.
    reach_of_whole: int = 100  # Less, since an integer may count the turns of a loop.
    pressed: float = 20.0  # A coefficient that has shrunk so much is tried below zero.

    # Constants: the search. Counts of points are for each number, plus one.
    far: float = 3.0  # Steps by which a number that seems to change nothing is tried again.
    casts: int = 12  # Random points, if no number changes anything by itself.
    surveyed: int = 2  # Points spread over the marked ranges,
    survey_share: float = 0.2  # but no more than this share of all.
    radius: float = 1.0
    patience: int = 5  # Points without a gain that end the first descent.
    least_gain: float = 1e-3  # Of the descent's fall so far.
    most_idle_descents: int = 4
    points: int = 15  # What the course is sized to afford.
    course_share: float = 0.8
    shared_share: float = 0.3  # Of the budget, for all tasks together, before each alone.
    race_every: float = 3.0  # Validation sets' worth of spending.

    # Constants: as a move
    stint: int = 3  # Points, after which a tuning must justify going on.
    most_stinted: int = 10
    least_stint_gain: float = 0.1  # Of the distance to the parent.
    trial_tunings: int = 3  # Before any structure is passed over.
    share_of_success: float = 1.6
    most_share: float = 0.9
    advance: float = 0.1  # Of the budget: what may be drawn on before it has been spent.

    # Giving up
    most_failures: int = 5
    most_idle: int = 30


TUNING = Tuning()
