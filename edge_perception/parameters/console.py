"""The parameters of the station's console."""

from dataclasses import dataclass

from edge_perception.parameters.declaration import parameter
from edge_perception.parameters.kinds import Names, Text


@dataclass(frozen=True)
class PageSettings:
    page_address: str = parameter(
        Text(),
        "127.0.0.1:8080",
        "Where the console is served, as `HOST:PORT` or `PORT`; or `none`.",
    )
    page_names: tuple[str, ...] = parameter(
        Names("a name, or a list of names"),
        "",
        "Further host names that the console answers to, such as a proxy's.",
    )
    page_token_file: str = parameter(
        Text(),
        "",
        "The file with the token that authorises changes. It is created if missing, by default in "
        "the data folder.",
    )
    page_certificate: str = parameter(
        Text(), "none", "For HTTPS: a PEM file, or `auto` for a self-signed certificate."
    )
    page_key: str = parameter(
        Text(), "", "The certificate's private key, if that is in a file of its own."
    )
    basemap: str = parameter(
        Text(), "", "An MBTiles or GeoTIFF file, to show under the console's map."
    )
