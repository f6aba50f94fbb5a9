"""A camera and a subscriber in this process, and the nodes under test in others, over DDS."""

import array
import itertools
import os
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import suppress

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from edge_perception.msg import FrameReport
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, LabelInfo

from edge_perception.imaging.frame import Header
from edge_perception.ros.adapters.headers import header_message
from support.commands import COMMAND
from support.encoded import encoded

TIMEOUT_S = 90
# For tests that a busy machine would otherwise disturb, by making the governor step in.
NO_GOVERNOR = {"governor": False}
_MIN_PAUSE_S, _MAX_PAUSE_S = 0.04, 0.1
_numbers = itertools.count(1)


def image_of(bgr, encoding="bgr8", **layout):
    raw = encoded(bgr, encoding, **layout)
    fields = {**raw._asdict(), "is_bigendian": int(raw.is_bigendian)}
    return Image(**{**fields, "data": array.array("B", bytes(raw.data))})


def renewed(image):
    """Changes one pixel, as a live camera's noise would, so that the picture isn't frozen."""
    image.data[:3] = array.array("B", [next(_numbers) * 16 % 256] * 3)
    return image


def rules(parameters):
    """Parameters as ROS arguments."""
    return [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]


class Process:
    """A command in a process group of its own, with its output in a file."""

    def __init__(self, command, log, **options):
        self._log = log
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                list(map(str, command)), stdout=file, stderr=file, start_new_session=True, **options
            )

    @property
    def log(self):
        return self._log.read_text()

    def signal_group(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)


class Rig:
    """Starts processes in a namespace of its own. `received` holds the messages, by topic."""

    def __init__(self, folder):
        self.namespace = f"/drone{next(_numbers)}"
        self.node = rclpy.create_node("rig", namespace=self.namespace)
        self.received = defaultdict(list)
        self._folder = folder
        self._processes = []
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self.listen(Detection2DArray, "detections")
        self.listen(FrameReport, "frame_report")
        self.listen(DiagnosticArray, "/diagnostics")
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.listen(LabelInfo, "label_info", latched)

    def close(self):
        for number in (signal.SIGINT, signal.SIGKILL):
            for process in self._processes:
                process.signal_group(number)
            for process in self._processes:
                with suppress(subprocess.TimeoutExpired):
                    process.popen.wait(10)
        for process in self._processes:
            print(process.log)
        self.node.destroy_node()

    def listen(self, kind, topic, qos=100):
        self.node.create_subscription(kind, topic, self.received[topic].append, qos)

    def start(self, command, **options):
        log = self._folder / f"{len(self._processes)}.log"
        self._processes.append(Process(command, log, **options))
        return self._processes[-1]

    def command(self, *words, ros=(), prefix=(), **options):
        namespace = ["--ros-args", "-r", f"__ns:={self.namespace}"]
        return self.start([*prefix, *COMMAND, *words, *namespace, *ros], **options)

    def onboard(self, bundle, *ros, prefix=(), env=None, **parameters):
        given = {"model": bundle.folder, **parameters}
        return self.command("onboard", ros=[*rules(given), *ros], prefix=prefix, env=env)

    def member(self, command, *ros, **parameters):
        """Starts a command with parameters. A namespace in `ros` wins: rcl takes the first."""
        namespace = ["-r", f"__ns:={self.namespace}"]
        if command == "ground-station":  # the classifier takes seconds to load
            parameters.setdefault("second_opinion", "none")
        return self.start([*COMMAND, command, "--ros-args", *ros, *namespace, *rules(parameters)])

    def until(self, condition, meanwhile=lambda: None):
        """Spins until the condition holds, and returns its value.

        `meanwhile` runs at 25 Hz at first, and slows to 10 Hz, to leave a busy machine some CPU.
        """
        give_up, pause_s = time.monotonic() + TIMEOUT_S, _MIN_PAUSE_S
        while not (value := condition()):
            assert time.monotonic() < give_up, f"gave up; diagnostics: {self.statuses()[-2:]}"
            meanwhile()
            pause_ends = time.monotonic() + pause_s
            pause_s = min(1.05 * pause_s, _MAX_PAUSE_S)
            while (left := pause_ends - time.monotonic()) > 0:
                self._executor.spin_once(left)
        return value

    def exit_status(self, process):
        self.until(lambda: process.popen.poll() is not None)
        return process.popen.returncode

    def answer(self, camera, message, accept=lambda answer: True, header=None):
        """Repeats a frame until it gets an answer that is accepted, and returns that answer."""
        message.header = header_message(header or Header(next(_numbers) * 10**9 + 7, "eye"))
        answers = self.received["detections"]
        answers.clear()
        return self.until(
            lambda: next((a for a in answers if a.header == message.header and accept(a)), None),
            lambda: camera.publish(message),
        )

    def statuses(self):
        statuses = (status for array in self.received["/diagnostics"] for status in array.status)
        return [status for status in statuses if status.name.startswith(f"{self.namespace}/")]

    def diagnostic(self, text, meanwhile=lambda: None):
        """Waits for a new status that has this text in its message or its values."""
        self.received["/diagnostics"].clear()
        return self.until(
            lambda: next((s for s in self.statuses() if text in s.message + str(s.values)), None),
            meanwhile,
        )

    def set_parameter(self, name, value, node="detector"):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"{node}/set_parameters", parameters=parameters).results[0]

    def get_parameter(self, name, node="detector"):
        reply = self.call(GetParameters, f"{node}/get_parameters", names=[name])
        return parameter_value_to_python(reply.values[0])

    def call(self, kind, service, **request):
        client, futures = self.node.create_client(kind, service), []
        self.until(client.service_is_ready)
        # Asked again and again, since a reply can overtake the discovery of its reader.
        self.until(
            lambda: any(future.done() for future in futures),
            lambda: futures.append(client.call_async(kind.Request(**request))),
        )
        return next(future.result() for future in futures if future.done())
