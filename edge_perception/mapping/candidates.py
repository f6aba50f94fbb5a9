"""A mission's candidates, as one member sees and decides them. It needs no network."""

import time

from edge_perception.errors import UserError
from edge_perception.mapping.entries import (
    CONFIRMED,
    DISMISSED,
    FOUND,
    MAX_TEXT,
    UNSURE,
    Action,
    Key,
    MissionName,
    OperatorDecision,
    OperatorNote,
    Opinion,
    Review,
    Undo,
    records_of,
    target_id,
)
from edge_perception.mapping.fusion import Target, TargetFusion
from edge_perception.mapping.writer import EntryWriter
from edge_perception.mesh.protocol import safe_text

MAX_RECORDS = 20_000  # without a decision
_ROOM_SHARE = 0.05  # is cleared at once
_NEWEST_SHARE = 0.1  # stays however weak, so that it can be reviewed, and add up


class CandidateMap:
    """Fuses on demand, so that a member which nobody asks spends nothing on it."""

    def __init__(self, writer: EntryWriter, max_records: int = MAX_RECORDS) -> None:
        self._writer, self._store, self._max_records = writer, writer.store, max_records
        self._fusion = TargetFusion(self._store)
        self._store.changed = set(self._store.records)
        self._decided_records = 0  # when they were last counted

    def all(self) -> list[Target]:
        """Returns the candidates in no particular order."""
        self.refresh()
        return list(self._fusion.targets.values())

    def find(self, id_: str) -> Target:
        """Looks a candidate up by its id or an alias, or raises UserError."""
        self.refresh()
        wanted, store = id_.strip().lower(), self._store
        number = wanted.partition("-")[2]
        if number.isdecimal() and len(number) < 20:
            for origin in {key[0] for key in store.records}:
                if (key := (origin, int(number))) in store.records and target_id(key) == wanted:
                    return self._fusion.target_with(key)
        raise UserError(f"mission {store.mission.id} has no target {id_.strip()!r:.60}")

    def decide(self, target: Target, status: str, now: float, by: str = "") -> Key:
        """Records a decision, which covers the evidence in `target` and none that came later.

        `by` is the operator, if that isn't this member's name. Returns the key for `undo`.
        """
        review, key = Review(0, 0, 0, status, target.records, *_signed(by)), self._writer.new_key()
        self._writer.write(key, review, now)
        self._tell_released(key, records_of(review), FOUND if status == UNSURE else status, now)
        return key

    def set_note(self, target: Target, text: str, now: float, by: str = "") -> Key:
        """Replaces a target's note; an empty one removes it. Returns the key for `undo`."""
        records = tuple(seen.key for seen in target.records)
        note = OperatorNote(0, 0, 0, records, checked_text(text, "a note"), *_signed(by))
        self._writer.write(key := self._writer.new_key(), note, now)
        return key

    def undo(self, action: Key, now: float, by: str = "") -> Key:
        """Takes back any operator's decision or note, so that the one before it holds again."""
        store, entry = self._store, self._store.entry(action)
        if not isinstance(entry, Action):
            raise UserError(f"mission {store.mission.id} has no such decision or note")
        records = records_of(entry)
        others = store.annotations.get(records[0], {}).values() if records else ()
        if any(isinstance(each, Undo) and each.undone == action for each in others):
            raise UserError("that has been undone already")
        key = self._writer.new_key()
        self._writer.write(key, Undo(0, 0, 0, records, action, *_signed(by)), now)
        self.refresh()
        statuses = {self._fusion.target_with(k).status for k in records if k in store.records}
        if statuses and not isinstance(entry, OperatorNote):
            # Released members may have as one target what are two here, so a dismissal comes last.
            status = next(each for each in (CONFIRMED, FOUND, DISMISSED) if each in statuses)
            self._tell_released(key, records, status, now)
        return key

    def undo_decision(self, id_: str, now: float, by: str = "") -> str:
        """Takes back the decision that holds on a target, and says what holds then."""
        if not (decision := (target := self.find(id_)).decision):
            raise UserError(f"{target.id} has no decision to undo")
        self.undo(decision.key, now, by)
        return f"{target.id} was {target.review}, and is now {self.find(id_).review}"

    def rename_mission(self, name: str, now: float) -> None:
        entry = MissionName(0, 0, 0, checked_text(name, "a mission's name"))
        self._writer.write(self._writer.new_key(), entry, now)

    def add_opinion(self, picture: Key, chance: float, now: float) -> None:
        """Records how likely a picture shows a person. It changes the rank, and nothing else."""
        if record := self._store.record_pictured.get(picture):
            opinion = Opinion(0, 0, 0, record, picture, round(min(max(chance, 0), 1) * 1000))
            self._writer.write(self._writer.new_key(), opinion, now)

    def refresh(self) -> None:
        store = self._store
        changed, store.changed = store.changed, set()
        for target in self._fusion.update(changed) if changed else ():
            keys = [seen.key for seen in target.records]
            is_wanted = target.is_mapped and target.status != DISMISSED
            if is_wanted and not any(map(store.has_track_record, keys)):
                for key in [key for key in keys if key[0] in self._writer.origins][:1]:
                    self._writer.release_glimpse(key)

    def make_room(self) -> None:
        """Drops the weakest candidates if the map is full. Decided ones neither go nor count."""
        if len(self._store.records) - self._decided_records <= self._max_records:
            return
        undecided = [t for t in self.all() if t.status == FOUND and not self._is_reviewed(t)]
        count = sum(target.looks for target in undecided)
        self._decided_records = len(self._store.records) - count
        if count <= self._max_records:
            return
        undecided.sort(key=lambda target: target.seen_at)
        older = undecided[: int(len(undecided) * (1 - _NEWEST_SHARE))]
        # By its score too, so that no second opinion can cost a candidate its place.
        for target in sorted(older, key=lambda t: (max(t.rank, t.score), t.created, t.id)):
            if count <= self._max_records * (1 - _ROOM_SHARE):
                break
            self._store.drop([seen.key for seen in target.records])
            self._store.made_room += 1
            count -= target.looks

    def _is_reviewed(self, target: Target) -> bool:
        annotations = (self._store.annotations.get(seen.key, {}) for seen in target.records)
        return any(isinstance(entry, Action) for each in annotations for entry in each.values())

    def _tell_released(self, key: Key, records: tuple[Key, ...], status: str, now: float) -> None:
        record = next(filter(self._store.has_track_record, records), records[0])
        self._writer.write(key, OperatorDecision(0, 0, 0, record, status), now)


def checked_text(text: str, what: str) -> str:
    """Puts an operator's text on one line, or raises UserError if it is too long."""
    if len(text := " ".join(text.split())) > MAX_TEXT:
        raise UserError(f"{what} may have {MAX_TEXT} characters, and this has {len(text)}")
    return safe_text(text)


def _signed(by: str) -> tuple[str, int]:
    return checked_text(by, "an operator's name"), max(0, round(time.time()))
