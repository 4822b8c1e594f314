"""GPX tracks, as the distance travelled."""

from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import numpy as np

from fusedepth.errors import UserError
from fusedepth.files import check_length
from fusedepth.recordings.logs.log import Log, log_of_speeds, log_of_steps
from fusedepth.recordings.times import seconds_of_date
from fusedepth.recordings.travel import longest_gap_s

MAX_GPX_BYTES = 64 << 20
EQUATOR_RADIUS_M, ECCENTRICITY_SQUARED = 6378137.0, 0.00669438  # WGS 84
SPEED_SLACK = 1.3  # knots, mph and km/h are further than this from m/s


class _NoEntities(TreeBuilder):
    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise ParseError("it has a DOCTYPE, which GPX does not use; remove it")


def read_gpx(path: Path) -> Log:
    """By its speeds, which a receiver measures better than its place, where they agree with its places."""
    points = _points(path)
    times_s, latitudes, longitudes, speeds_m_s = points[np.unique(points[:, 0], return_index=True)[1]].T
    if len(times_s) < 2:
        raise UserError(f"{path}: needs at least two track points with times. A planned route has none.")
    steps_m = np.linalg.norm(np.diff(_places_m(np.radians(latitudes), np.radians(longitudes)), axis=0), axis=1)
    by_places, has_speed = log_of_steps(str(path), times_s, steps_m), speeds_m_s >= 0
    if has_speed.mean() < 0.8:
        return by_places

    # At a standstill the places wander, so only brisk steps can expose speeds in another unit.
    steps_s, means_m_s = np.diff(times_s), (speeds_m_s[1:] + speeds_m_s[:-1]) / 2
    is_brisk = (means_m_s >= max(np.nanmedian(speeds_m_s), 0)) & (steps_s <= longest_gap_s(times_s))
    stated_m, measured_m = (means_m_s * steps_s)[is_brisk].sum(), steps_m[is_brisk].sum()
    if stated_m > SPEED_SLACK * measured_m > 0 or not stated_m:
        return replace(
            by_places, notes=(f"The speeds in {path} do not fit its positions as m/s, so they are not used.",)
        )
    return log_of_speeds(str(path), times_s[has_speed], speeds_m_s[has_speed])


def _points(path: Path) -> np.ndarray:
    """(M, 4): each timed point's seconds, latitude, longitude and speed, which may be NaN."""
    if not path.is_file():
        raise UserError(f"{path}: no such file.")
    check_length(path, MAX_GPX_BYTES)
    try:
        parser = XMLParser(target=_NoEntities())
        parser.feed(path.read_bytes().lstrip())
        points = (_point(one) for one in parser.close().iter() if _name(one) == "trkpt")
        return np.reshape(list(filter(None, points)), (-1, 4))
    except (ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path}: cannot be read as GPX: {error}.") from None


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def _point(point: Element) -> tuple[float, ...]:
    texts = {_name(one): one.text.strip() for one in point.iter() if one.text and one.text.strip()}
    if "time" not in texts:
        return ()
    latitude, longitude = (float(point.get(key, "nan")) for key in ("lat", "lon"))
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise ValueError(f"the point at {texts['time']} has no valid lat and lon")
    if latitude == longitude == 0:  # no fix yet
        return ()
    return seconds_of_date(texts["time"]), latitude, longitude, float(texts.get("speed", "nan"))


def _places_m(latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    """(M, 3) about the Earth's centre, at sea level: a receiver's heights are too noisy to help."""
    radius_m = EQUATOR_RADIUS_M / np.sqrt(1 - ECCENTRICITY_SQUARED * np.sin(latitudes) ** 2)
    across_m, up_m = radius_m * np.cos(latitudes), radius_m * (1 - ECCENTRICITY_SQUARED) * np.sin(latitudes)
    return np.column_stack([across_m * np.cos(longitudes), across_m * np.sin(longitudes), up_m])
