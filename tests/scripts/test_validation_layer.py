"""Under ./dev test the validation layer is really on, and a message really ends the process."""

import os
import signal
import subprocess
import sys

import pytest

QUERY_FORMAT = """
import ctypes, struct, sys
vulkan = ctypes.CDLL("libvulkan.so.1")
info = ctypes.create_string_buffer(struct.pack("IPI", 1, 0, 0), 64)
instance = ctypes.c_void_p()
assert vulkan.vkCreateInstance(info, None, ctypes.byref(instance)) == 0
count, device = ctypes.c_uint32(1), ctypes.c_void_p()
vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), ctypes.byref(device))
properties = ctypes.create_string_buffer(64)
vulkan.vkGetPhysicalDeviceFormatProperties(device, int(sys.argv[1]), properties)
"""


def query_format(number):
    command = [sys.executable, "-c", QUERY_FORMAT, str(number)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.skipif("VK_LAYER_SETTINGS_PATH" not in os.environ, reason="only under ./dev test")
def test_a_message_ends_the_process():
    assert query_format(1).returncode == 0
    no_such_format = query_format(999)
    assert no_such_format.returncode == -signal.SIGTRAP
    assert "VUID-vkGetPhysicalDeviceFormatProperties" in no_such_format.stdout
