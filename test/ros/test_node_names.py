"""A private name that one of our nodes shares with rclpy's Node breaks that node at its start."""

import inspect
import pkgutil
import re

import pytest
from rclpy.lifecycle import LifecycleNode

from edge_perception.ros import nodes
from edge_perception.ros.runtime import base_node

ONLY_ON_HUMBLE = {"_parameters_callbacks", "_set_parameters"}
MODULES = [each.name for each in pkgutil.iter_modules(nodes.__path__, f"{nodes.__name__}.")]


@pytest.fixture(scope="module")
def taken(ros):
    node = LifecycleNode("plain")
    yield set(dir(node)) | ONLY_ON_HUMBLE
    node.destroy_node()


@pytest.mark.parametrize("module", [base_node.__name__, *MODULES])
def test_our_nodes_use_none_of_rclpys_private_names(taken, module):
    source = inspect.getsource(pkgutil.resolve_name(module))
    assert not set(re.findall(r"(?:def |self\.)(_[a-z]\w*)", source)) & taken
