"""From the history to a fitted model, learning a little about the function each time."""

from dataclasses import dataclass, field

from nextprobe.core.types import Array
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.taylor import warp
from nextprobe.solvers.numeric.taylor.hyperparameters import Hyperparameters, outlier_errors
from nextprobe.solvers.numeric.taylor.model import Model
from nextprobe.solvers.numeric.taylor.noise import Noise, centre_deviation, denoised
from nextprobe.solvers.numeric.taylor.region import TrustRegion
from nextprobe.solvers.numeric.taylor.sample import Neighbourhood, Sample

LUCK_MARGIN = 0.5  # Standard deviations.


@dataclass
class Fitter:
    """A trust region, and all that has been learned about the function around it."""

    region: TrustRegion
    prior: Hyperparameters
    noise: Noise | None = None
    neighbourhood: Neighbourhood = field(default_factory=Neighbourhood)
    resting: bool = False  # Under noise a large sample changes slowly, so fits take turns to learn.

    @classmethod
    def around(cls, row: int, radius: float, dimension: int, noise: Noise | None) -> "Fitter":
        """A fresh start at a row of the history."""
        prior = Hyperparameters.initial(radius, dimension)
        return cls(TrustRegion.ball(row, radius, dimension), prior, noise)

    def sample(self, env: Environment) -> Sample:
        """The evaluations around the centre."""
        return self.neighbourhood.sample(env, self.region, self.noise is not None)

    def fit(self, env: Environment, sample: Sample) -> Model:
        """Fit, learn from that, and fit again. Under noise the centre moves to the best point."""
        model = self._model(env, sample, 0.0)
        if len(sample.rows) < env.dimension + 2:
            return model
        large = self.noise is not None and len(sample.rows) > env.settings.noisy_neighbours
        self.resting = large and not self.resting
        if not self.resting:
            self.prior.learn(model, self.region, env.settings)
            if self.noise:
                self.noise.learn(model, env.settings)
        if self.noise and (row := self._best_row(env, model)) != self.region.centre:
            self.region.centre = row
            return self._model(env, self.sample(env), 0.0)
        extra = outlier_errors(model, env.settings)
        return model if self.resting and not extra.any() else self._model(env, sample, extra)

    def reshape(self, env: Environment, hessian: Array, slope: float) -> None:
        """Let the region follow the Hessian; the prior stays what it is in the user's variables."""
        change = self.region.reshape(hessian, slope, env.settings)
        if change is not None and env.dimension <= env.settings.large_dimension:
            self.prior.stretch = self.prior.stretch @ change

    def _model(self, env: Environment, sample: Sample, extra: Array | float) -> Model:
        settings, radius = env.settings, self.region.radius
        model = Model(sample, self.prior.kernel(radius, float(sample.distances[-1]), settings))
        if self.noise:
            self.noise.fit(model, radius, extra, settings)
            return model
        model.factorize(extra)
        chosen = warp.NONE
        if len(sample.rows) >= env.dimension + 2:
            chosen = warp.most_likely(sample.differences, model.whitener, settings.warp_penalty)
        model.condition(chosen)
        return model

    def _best_row(self, env: Environment, model: Model) -> int:
        """The point whose true value is lowest, with a margin against lucky draws."""
        means, deviations = denoised(model)
        bounds = means + LUCK_MARGIN * deviations
        best = int(bounds.argmin())
        if bounds[best] < model.correction + LUCK_MARGIN * centre_deviation(model):
            return int(model.sample.rows[best])
        return self.region.centre
