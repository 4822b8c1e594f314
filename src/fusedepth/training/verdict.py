"""What a run's model is worth, in figures and in plain words."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from fusedepth.printed import Printed

Rating = Literal["useless", "poor", "unproven", "fair", "good"]

MIN_GAIN = 0.05  # less than this is within what another choice of frames would give
GOOD_ERROR, FAIR_ERROR = 0.12, 0.2
TOO_FAR = 1.5
MAX_TOO_FAR = 0.25  # of the near obstacles, for a model that is not poor
GAP, WIDE_GAP = 1.4, 2.0  # the held-out error over that on training frames
FALLING, STEEP = 0.03, 0.2  # shares by which the error fell over the second half of the run
MAX_LISTED = 6
FEW_FRAMES = 10


class Band(NamedTuple):
    """A third of the pixels, by their true distance. Its ends are None without a calibration."""

    name: str
    from_m: float | None
    to_m: float | None
    error: float


@dataclass(frozen=True, kw_only=True)
class Verdict(Printed):
    """Errors are Abs Rel against what the footage itself measures. It prints as the run's closing words."""

    name: str
    measure: str = "stereo matching"
    step: int
    frames: int
    is_held_out: bool
    is_footage_short: bool
    """Frames were to be held out, but none could be spared."""
    error: float
    mean_map_error: float
    """Of always giving the training footage's mean depth map."""
    by_distance: tuple[Band, ...]
    bias: float
    """The median of depth / truth, less 1: positive is too far."""
    near_too_far: float | None
    """The share of near obstacles' pixels that are put over 50% too far. None if there were none."""
    thin_found: float | None
    by_recording: dict[str, float]
    """The worst first."""
    unscored_recordings: int
    typical_uncertainty: float | None
    knows_places: bool
    """It can tell another kind of place from its own, and not only a blank frame."""
    training_error: float | None
    """On a few frames that it trained on. None where `error` is that already."""
    fall: float | None
    """The share by which the best error fell over the run's second half. None if it was too short to tell."""

    @property
    def gain(self) -> float:
        """The share of the mean map's error that the model takes away."""
        return 1 - self.error / max(self.mean_map_error, 1e-9)

    @property
    def rating(self) -> Rating:
        if self.gain < MIN_GAIN:
            return "useless"
        if self.error >= FAIR_ERROR or (self.near_too_far or 0) > MAX_TOO_FAR:
            return "poor"
        if not self.is_held_out:
            return "unproven"
        return "good" if self.error < GOOD_ERROR else "fair"

    @property
    def needs(self) -> Literal["time", "footage"] | None:
        """What would help most. None where the run gives no evidence."""
        if self.training_error is None:
            if self.fall is None or self.fall > STEEP:
                return "time"
            return "footage" if self.is_footage_short else "time" if self.fall > FALLING else None
        gap = WIDE_GAP if self.fall is None or self.fall > STEEP else GAP
        return "footage" if self.error > gap * self.training_error else "time"

    def __str__(self) -> str:
        return "\n  ".join(self.lines(MAX_LISTED))

    def lines(self, most_recordings: int | None = None) -> list[str]:
        """The headline, and then the findings."""
        kind = "held-out" if self.is_held_out else "training"
        caveat = " So few give only a rough figure." if self.frames < FEW_FRAMES else ""
        caveat = caveat if self.is_held_out else " Nothing was held out: expect worse on new frames."
        bands = (f"{band.error:.0%} {_where(band)}" for band in self.by_distance)
        side = "far" if self.bias > 0 else "near"
        thin = "none were in view" if self.thin_found is None else f"{self.thin_found:.0%} found"
        return [
            f"Verdict on {self.name}: {self.rating.upper()}. Depth is off by {self.error:.1%} on average.",
            f"That is the validation error of {self.error:.3f} at step {self.step}, against {self.measure} on "
            f"{self.frames} {kind} frames.{caveat}",
            self._gain_line(),
            f"By distance: {', '.join(bands)}.",
            f"Bias: {abs(self.bias):.0%} too {side}." if abs(self.bias) >= 0.01 else "Bias: under 1%.",
            self._obstacle_line(),
            f"Thin things, such as poles: {thin}.",
            self._recording_line(most_recordings),
            self._uncertainty_line(),
            *self._familiarity_lines(),
            self._advice_line(),
        ]

    def _gain_line(self) -> str:
        gain = "is no better" if self.rating == "useless" else f"has {self.gain:.0%} less error"
        return f"The footage's mean depth map alone would be off by {self.mean_map_error:.1%}: the model {gain}."

    def _obstacle_line(self) -> str:
        near_m = self.by_distance[0].to_m
        title = "Near obstacles" + (f" (within {near_m:g} m)" if near_m else "")
        if self.near_too_far is None:
            return f"{title}: none were in view, so this is untested."
        warning = " Do not steer by this model." * (self.near_too_far > MAX_TOO_FAR)
        return f"{title}: {self.near_too_far:.0%} are put over {TOO_FAR - 1:.0%} too far.{warning}"

    def _recording_line(self, most: int | None) -> str:
        scores = [f"{name} {error:.1%}" for name, error in self.by_recording.items()]
        if most and len(scores) > most:
            scores[most:] = [f"and {len(scores) - most} better in the report"]
        rest = f" {self.unscored_recordings} more had no frame among these." if self.unscored_recordings else ""
        return f"By recording: {', '.join(scores)}.{rest}"

    def _uncertainty_line(self) -> str:
        if self.typical_uncertainty is not None:
            return f"Uncertainty: a typical pixel's bound is {self.typical_uncertainty:.0%}."
        reason = "this recipe learns none" if self.is_held_out else "it needs held-out frames"
        return f"Uncertainty: the model has none, since {reason}."

    def _familiarity_lines(self) -> list[str]:
        reason = "it needs a pretrained encoder and a few held-out frames"
        return [] if self.knows_places else [f"Other kinds of place: the model cannot tell them, since {reason}."]

    def _advice_line(self) -> str:
        if self.fall is None:
            evidence = "the run was too short to level off"
        elif self.fall > FALLING:
            evidence = f"the error fell by {self.fall:.0%} over the run's second half"
        else:
            evidence = "the error had stopped falling"
        if self.training_error is not None:
            evidence = f"it is off by {self.training_error:.1%} on frames that it trained on, and {evidence}"
        elif self.needs == "footage":
            evidence = "there was too little to hold any out"
        if self.needs is None:
            return f"What would help most cannot be told without --validation footage: {evidence}."
        is_level = self.fall is not None and self.fall <= FALLING
        advice = "More varied footage" if self.needs == "footage" else "More time" + ", or a larger preset," * is_level
        return f"{advice} would help most: {evidence}."


def _where(band: Band) -> str:
    if band.to_m is None:
        return f"in the {band.name} third" if band.from_m is None else f"beyond {band.from_m:g} m"
    return f"from {band.from_m:g} to {band.to_m:g} m" if band.from_m else f"within {band.to_m:g} m"
