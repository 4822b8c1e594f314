"""Telling views apart by their thumbnails. Noise and drifting exposure do not make a view another one."""

import numpy as np

THUMBNAIL_SIZE = (32, 16)
SAME_VIEW = 0.04  # a change below this is a camera that has hardly moved
MAX_RANKED = 4000  # ranking takes time in proportion to this and to the footage


def repeats(thumbnail: np.ndarray, other: np.ndarray) -> bool:
    """Nearly all of the picture is the same, but for exposure. A mean would miss one person walking through it."""
    a, b = (one - one.mean(dtype=np.float32) for one in (thumbnail, other))
    gain = np.clip((a.std() + 1) / (b.std() + 1), 0.5, 2)
    return bool(np.quantile(np.abs(a - gain * b), 0.99) < 4)


def looks_of(thumbnails: np.ndarray) -> np.ndarray:
    """(N, 16, 32) -> (N, 128) unit vectors. One minus the product of two is the change from one view to the other."""
    halved = thumbnails.reshape(-1, 8, 2, 16, 2).mean(axis=(2, 4), dtype=np.float32)
    # Every picture is brighter at the top, so only the pattern along each row tells places apart.
    looks = (halved - halved.mean(axis=2, keepdims=True)).reshape(len(halved), 128)
    return looks / (np.linalg.norm(looks, axis=1, keepdims=True) + 1e-6)


def distinct_in_turn(looks: np.ndarray) -> list[int]:
    """A sequence's frames, less those that show the view before them again."""
    kept = [0]
    for index in range(1, len(looks)):
        if 1 - looks[index] @ looks[kept[-1]] > SAME_VIEW:
            kept.append(index)
    return kept


def most_varied_first(looks: np.ndarray, first: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Every index: `first`, and then always the one least like any so far. Also each one's change from those."""
    change = np.full(len(looks), 2.0, np.float32)
    order, changes = [], []
    for turn in range(min(len(looks), max(MAX_RANKED, len(first)))):
        order.append(first[turn] if turn < len(first) else int(change.argmax()))
        changes.append(change[order[-1]])
        # Rounded, so that ties fall the same way on every machine.
        np.minimum(change, (1 - looks @ looks[order[-1]]).round(4), out=change)
        change[order[-1]] = -1
    rest = np.random.default_rng(0).permutation(np.flatnonzero(change > -1))
    return np.concatenate([order, rest]).astype(int), np.concatenate([changes, change[rest]])


def variety_of(looks: np.ndarray) -> float:
    """About how many wholly different views there are: 14 in one street, and over 100 in an afternoon's drive."""
    return float(most_varied_first(looks, [0])[1].clip(max=1).sum())
