"""The schedule, as a function of progress from 0 to 1, so that it fits a run of any length."""

import math

from fusedepth.training.config import Config, Phase

WARM_UP = 0.04
HOLD = 0.4


def rate_factor(config: Config, progress: float) -> float:
    if config.schedule == "halving":
        return 0.5 ** ((progress >= 0.6) + (progress >= 0.8))
    return min(0.05 + progress / WARM_UP, 1.0, (1 - progress) / (1 - HOLD))


def phase_at(config: Config, progress: float) -> Phase:
    return next((phase for phase in config.phases if progress < phase.until), config.phases[-1])


def end_of(config: Config, started_s: float) -> float:
    """When a timed run's last step must end, with room to save and report. Infinite for any other."""
    minutes = config.minutes
    return started_s + 60 * minutes - min(6 + 0.3 * minutes, 15 * minutes) if minutes else math.inf
