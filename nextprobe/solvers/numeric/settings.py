"""Every tuned constant of the Taylor trust region and of the autopilot."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Lengths are in trust radii unless they say otherwise. docs/method.md has the formulas."""

    # The model's sample
    neighbours_per_variable: int = 16
    fewest_neighbours: int = 30
    most_neighbours: int = 160
    noisy_neighbours: int = 80
    large_dimension: int = 24  # Above it, the metric is not learned and steps are cheaper.

    # The prior
    degree: int = 5
    slope_weight: float = 100.0
    bowl_weight: float = 1.0
    mixed_weight: float = 1.0
    tail_weight: float = 0.3
    warp_penalty: float = 1.5  # Log likelihood that a warp must gain.
    outlier_threshold: float = 4.0  # Squared standard deviations.
    outlier_distance: float = 1.5

    # Learning the prior
    length_rate: float = 1.0
    weight_damping: float = 5.5
    metric_rate: float = 0.45
    metric_pull_to_region: float = 1.0
    metric_pull_to_axes: float = 0.3

    # The step and the region
    longest_step: float = 8.0
    caution: float = 1.0  # Standard deviations that a step beyond the region must clear.
    poor_ratio: float = 0.25
    good_ratio: float = 0.5
    growth: float = 2.3
    shrinkage: float = 0.6
    shape_rate: float = 0.2
    shape_slope: float = 0.2
    shape_after: float = 2.5  # Points per variable.
    doubt_share: float = 0.1  # Of the squared gradient; more doubt buys a geometry point.
    geometry_distance: float = 0.5
    wall_memory: int = 3  # Evaluations for which a failure keeps a wall standing.
    failure_shrinkage: float = 0.5

    # The start and restarts
    rescale_share: float = 1.0
    reprobe: float = 30.0
    stalls: int = 3
    scout_distance: float = 1.5
    abandon_share: float = 0.01

    # Noise
    noise_evidence: float = 2.0  # Log likelihood that buys a repeated evaluation.
    noise_floor: float = 1.0  # Gains below this many standard deviations are lost in noise.
    survey_period: int = 3  # Lost in noise, one evaluation in this many is a step.
    noise_patience: int = 40  # Evaluations per variable lost in noise before the search stops.
    warp_clearance: float = 30.0  # Standard deviations between the values and the warp's pole.
    x1: float = 0
    x2: float = 0
    x3: float = 0
    x4: float = 0
    reach: float = 0
    deep: float = 0
    home: float = 0
    boom: float = 0
    tiny: float = 0
    geo_r: float = 0
    stall_fast: float = 0
    ext_r: float = 0
