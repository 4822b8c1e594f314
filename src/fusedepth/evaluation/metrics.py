"""The standard depth metrics (Eigen et al. 2014), for one image's valid pixels."""

import numpy as np

Scores = dict[str, float]

TITLES = {
    "abs_rel": "Abs Rel",
    "sq_rel": "Sq Rel",
    "rmse": "RMSE",
    "rmse_log": "RMSE log",
    "delta1": "δ<1.25",
    "delta2": "δ<1.25²",
    "delta3": "δ<1.25³",
    "d1_all": "D1-all",
    "thin_found": "Thin found",
}
CLOSE = 1.25
KEPT = 0.7


def ratios(truth_m: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
    return np.maximum(truth_m / depth_m, depth_m / truth_m)


def depth_scores(truth_m: np.ndarray, depth_m: np.ndarray) -> Scores:
    truth_m, depth_m = truth_m.astype(float), depth_m.astype(float)
    error, ratio = truth_m - depth_m, ratios(truth_m, depth_m)
    scores = {
        "abs_rel": np.mean(np.abs(error) / truth_m),
        "sq_rel": np.mean(error**2 / truth_m),
        "rmse": np.sqrt(np.mean(error**2)),
        "rmse_log": np.sqrt(np.mean(np.log(ratio) ** 2)),
    } | {f"delta{power}": np.mean(ratio < CLOSE**power) for power in (1, 2, 3)}
    return {name: float(value) for name, value in scores.items()}


def d1_all(truth_px: np.ndarray, disparity_px: np.ndarray) -> float:
    """The percentage of pixels that are off by at least 3 px and at least 5%."""
    error = np.abs(truth_px - disparity_px)
    return float(100 * np.mean((error >= 3) & (error >= 0.05 * truth_px)))


def abs_rel_of_lowest(relative_errors: np.ndarray, ranking: np.ndarray) -> float:
    """Of the share of the pixels that rank lowest."""
    count = round(KEPT * len(ranking))
    return float(relative_errors[np.argpartition(ranking, count - 1)[:count]].mean())


def mean_scores(images: list[Scores]) -> Scores:
    return {name: float(np.mean([scores[name] for scores in images])) for name in images[0]}
