"""Offers an operator's decisions on targets as services."""

from collections.abc import Callable
from functools import partial
from typing import Any

from edge_perception.agent.search_service import SearchService
from edge_perception.errors import UserError
from edge_perception.mapping.entries import CONFIRMED, DISMISSED, UNSURE
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.srv import NoteTarget, ReviewTarget
from edge_perception.system.event_loop import call_and_wait

_Handler = Callable[[SearchService, Any], str]  # takes a request, and says what it has done


def offer_review_services(node: BaseNode, service: SearchService) -> None:
    handlers: dict[str, tuple[type, _Handler]] = {
        "confirm_target": (ReviewTarget, partial(_decide, CONFIRMED)),
        "dismiss_target": (ReviewTarget, partial(_decide, DISMISSED)),
        "mark_unsure": (ReviewTarget, partial(_decide, UNSURE)),
        "undo_decision": (ReviewTarget, _undo),
        "note_target": (NoteTarget, _note),
        "look_again": (ReviewTarget, _look_again),
    }
    for name, (kind, handler) in handlers.items():
        node.create_service(kind, name, partial(_answer, service, handler))


def _answer(service: SearchService, handler: _Handler, request: Any, response: Any) -> Any:
    try:
        response.message = call_and_wait(service.loop, partial(handler, service, request))
        response.success = True
    except (UserError, TimeoutError) as error:
        response.message = str(error) or "the map is too busy to answer; check the target's status"
    return response


def _decide(decision: str, service: SearchService, request: Any) -> str:
    return f"{service.map.decide(request.id, decision).id} is {decision}"


def _undo(service: SearchService, request: Any) -> str:
    return service.map.synchronizer.map.undo_decision(request.id, service.loop.time())


def _note(service: SearchService, request: Any) -> str:
    candidates = service.map.synchronizer.map
    candidates.set_note(target := candidates.find(request.id), request.text, service.loop.time())
    return f"the note on {target.id} is stored"


def _look_again(service: SearchService, request: Any) -> str:
    service.search.look_again(target := service.map.synchronizer.find(request.id))
    return f"the nearest free drone will be advised to look at {target.id}"
