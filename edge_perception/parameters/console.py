"""The parameters of the station's console."""

from dataclasses import dataclass

from edge_perception.parameters.declaration import parameter
from edge_perception.parameters.kinds import Text


@dataclass(frozen=True)
class PageSettings:
    page_address: str = parameter(
        Text(), "127.0.0.1:8080", "Where the page is served, as `HOST:PORT` or `PORT`; or `none`."
    )
