"""What every member of the mesh has: a name, a transport and, with keys, a part in rollouts."""

import socket
from abc import ABC, abstractmethod
from asyncio import AbstractEventLoop
from pathlib import Path
from typing import NamedTuple

from edge_perception.agent.rollout_service import RolloutService
from edge_perception.errors import UserError
from edge_perception.inference.catalog import is_known
from edge_perception.mesh.fragments import LinkSample
from edge_perception.mesh.keys import UNENCRYPTED, Identity
from edge_perception.mesh.protocol import Hello, Message, RolloutMessage
from edge_perception.mesh.transport import MeshTransport, OpenLink
from edge_perception.parameters.mesh import MeshSettings
from edge_perception.rollout.signing import find_trusted_bundle
from edge_perception.system.health import Health, Logger
from edge_perception.system.ros_installation import ros_distro


class MemberContext(NamedTuple):
    """What a process, or a test, provides for a member."""

    settings: MeshSettings
    namespace: str
    loop: AbstractEventLoop  # runs the member's timers, and is its clock
    open_link: OpenLink
    log: Logger


class MeshMember(ABC):
    """Joins the mesh when it is made. Use it on its event loop, unless a method says otherwise."""

    def __init__(self, context: MemberContext, serves: bool, host_suffix: str = "") -> None:
        settings, self.loop, self.log = context.settings, context.loop, context.log
        name = settings.drone_id or context.namespace or socket.gethostname() + host_suffix
        self._identity = identity = None
        if settings.key_file:
            self._identity = identity = Identity.read(Path(settings.key_file).expanduser())
            if settings.drone_id not in ("", identity.name):
                raise UserError(f"drone_id is {name}, but key_file is that of {identity.name}")
            name = identity.name
            if not identity.encrypts:
                self.log.warn(UNENCRYPTED)
        hello = Hello(name, serves, ros_distro=ros_distro())
        self.transport = MeshTransport(hello, identity, self.loop, context.open_link, self._route)
        self.rollouts = RolloutService(self.transport, identity, self.loop) if identity else None

    @abstractmethod
    def on_message(self, member: int, message: Message, link_sample: LinkSample) -> None:
        """Handles a message that isn't about rollouts. May raise BadMessageError."""

    def health(self) -> Health:
        if mix := self.transport.distro_warning():
            self.log.warn(mix)
        rollouts = self.rollouts.health() if self.rollouts else Health({})
        return Health.merged(self.transport.health(), rollouts)

    def close(self) -> None:
        self.transport.link.close()

    def check_signature(self, model: str) -> None:
        """Raises UserError if this member has keys, and its fleet hasn't signed the model."""
        if self._identity and not is_known(model):
            find_trusted_bundle(model, self._identity.fleet, self.log.say)

    def _route(self, member: int, message: Message, link_sample: LinkSample) -> None:
        if not isinstance(message, RolloutMessage):
            self.on_message(member, message, link_sample)
        elif self.rollouts:
            self.rollouts.gossip.on_message(member, message)
