"""The changes that an operator can ask for. Each is a request's JSON, run on the host's loop."""

from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from edge_perception.console.host import MissionHost
from edge_perception.errors import UserError
from edge_perception.mapping.candidates import checked_text
from edge_perception.mapping.entries import CONFIRMED, DISMISSED, UNSURE, Key, SeenRecord
from edge_perception.mapping.fusion import CANDIDATE
from edge_perception.mapping.planning.area import MAX_VERTICES, SearchArea
from edge_perception.mapping.stored_missions import find_mission

_STATUS_ORDER = DISMISSED, CANDIDATE, UNSURE, CONFIRMED
_Corners = Annotated[list[tuple[float, float]], Meta(min_length=3, max_length=MAX_VERTICES)]


class OutdatedError(UserError):
    """The operator acted on something that has changed since their page showed it."""


class Command(Struct, forbid_unknown_fields=True):
    def run(self, host: MissionHost) -> Key | None:
        """Returns what Undo takes, if it can be undone. May raise UserError."""
        raise NotImplementedError


class Decide(Command):
    """Covers only the evidence that the page showed, and lowers no status that it didn't."""

    id: str
    status: Literal["confirmed", "unsure", "dismissed"]
    seen_status: str
    evidence: str

    def run(self, host: MissionHost) -> Key:
        target = host.map.find(self.id)
        is_lower = _STATUS_ORDER.index(self.status) < _STATUS_ORDER.index(target.review)
        if is_lower and target.review != self.seen_status:
            raise OutdatedError(f"another operator has just marked it as {target.review}")
        present = {record.key for record in target.records}
        seen = msgspec.json.decode(self.evidence, type=list[SeenRecord])
        if not (covered := tuple(record for record in seen if record.key in present)):
            raise OutdatedError("its sightings have changed")
        action = host.map.decide(target._replace(records=covered), self.status, host.loop.time())
        host.save()
        return action


class Note(Command):
    id: str
    text: str
    seen_text: str

    def run(self, host: MissionHost) -> Key:
        if (target := host.map.find(self.id)).note != self.seen_text:
            raise OutdatedError("another operator has just changed its note")
        action = host.map.set_note(target, self.text, host.loop.time())
        host.save()
        return action


class Undo(Command):
    action: str

    def run(self, host: MissionHost) -> None:
        host.map.undo(msgspec.json.decode(self.action, type=Key), host.loop.time())
        host.save()


class LookAgain(Command):
    id: str

    def run(self, host: MissionHost) -> None:
        host.look_again(host.map.find(self.id))


class DrawArea(Command):
    corners: _Corners  # latitudes and longitudes

    def run(self, host: MissionHost) -> None:
        host.give_area(SearchArea.of([[np.array(self.corners)[:, ::-1]]]))


class Rename(Command):
    name: str

    def run(self, host: MissionHost) -> None:
        host.map.rename_mission(self.name, host.loop.time())
        host.save()


class StartNew(Command):
    name: str

    def run(self, host: MissionHost) -> None:
        host.start_mission(checked_text(self.name, "a mission's name"))


class Reopen(Command):
    id: str

    def run(self, host: MissionHost) -> None:
        host.open_mission(find_mission(host.folder, self.id).mission)


COMMANDS: dict[str, type[Command]] = {
    "decide": Decide,
    "note": Note,
    "undo": Undo,
    "look-again": LookAgain,
    "area": DrawArea,
    "rename": Rename,
    "start-new": StartNew,
    "reopen": Reopen,
}
