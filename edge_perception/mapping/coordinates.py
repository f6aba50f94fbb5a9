"""Writes a place in the forms that search teams read out, all in WGS 84."""

import mgrs

_MGRS = mgrs.MGRS()


def coordinate_texts(latitude: float, longitude: float) -> dict[str, str]:
    """Returns the place by the name of each form, to a metre or two. The poles have no UTM."""
    # The library refuses its own square for a place just south of the equator.
    latitude, longitude = round(latitude, 6) + 0.0, round(longitude, 6) + 0.0
    square = _MGRS.toMGRS(latitude, longitude)
    zone, letters, east, north = square[:-12], square[-12:-10], square[-10:-5], square[-5:]
    texts = {
        "decimal degrees": f"{latitude:.6f}, {longitude:.6f}",
        "degrees and minutes": f"{_minutes(latitude, 'NS')}, {_minutes(longitude, 'EW')}",
    }
    if zone[0].isdigit():
        _, _, easting, northing = _MGRS.MGRSToUTM(square)
        texts["UTM"] = f"{zone} {int(easting)}E {int(northing)}N"
    return texts | {"MGRS": f"{zone} {letters} {east} {north}"}


def _minutes(degrees: float, sides: str) -> str:
    whole, thousandths = divmod(round(abs(degrees) * 60_000), 60_000)
    return f"{whole}°{thousandths / 1000:06.3f}'{sides[int(degrees < 0)]}"
