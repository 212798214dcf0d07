"""Ctrl-C during long calls, forks beside busy threads, and giving memory back.

The scripts have work that takes many minutes on a CPU, so one that is not interrupted times out.
"""

import signal
import subprocess
import sys
import textwrap

import dunnage
import numpy as np
import pytest
from onnx_support import floats, make_model, node, save

PRELUDE = """
import os, signal, sys, threading
import dunnage, numpy as np

# A shell's background jobs inherit an ignored SIGINT, which Python then leaves so.
signal.signal(signal.SIGINT, signal.default_int_handler)
device = dunnage.Device(sys.argv[1], threads=1)

def interrupt(call):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        call()
    except KeyboardInterrupt:
        print("interrupted")

def forget(*names):
    for name in names:
        del globals()[name]

def products(count, extent=2048):
    x = dunnage.eye(extent, device=device)
    y = dunnage.empty_like(x)
    for _ in range(count):
        dunnage.matmul(x, x, out=y)
    return y
"""


def run(script, device="cpu", folder=None):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(script), device]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, cwd=folder)


def assert_prints(finished, *lines):
    assert (finished.returncode, finished.stderr) == (0, "")
    assert finished.stdout.splitlines() == list(lines)


@pytest.mark.parametrize(
    "call",
    [
        "y.numpy",
        "lambda: dunnage.synchronize(device)",
        "lambda: np.from_dlpack(y)",
        "lambda: model.run({'x': np.ones(2, 'f4')})",
        "lambda: products(100_000)",  # Enqueuing waits once the device is far behind.
        "lambda: (forget('y'), device.trim())",
        "lambda: forget('y', 'model', 'device')",
    ],
)
def test_ctrl_c_ends_a_wait_and_the_program_can_exit(call, tmp_path):
    save(make_model([node("Neg", "x")], {"x": floats(2)}), tmp_path)
    script = f"""
        model = dunnage.Model("model.onnx", device)
        y = products(4000)
        interrupt({call})
    """
    assert_prints(run(script, folder=tmp_path), "interrupted")


def test_an_uncaught_interrupt_does_not_wait_for_the_queue(device):
    finished = run("y = products(4000); signal.raise_signal(signal.SIGINT)", device)
    assert finished.returncode == -signal.SIGINT, finished.stderr


def test_all_stays_usable_however_often_a_call_is_interrupted(device, tmp_path):
    w = np.roll(np.eye(256, dtype=np.float32), 1, 1)
    nodes = [node("MatMul", f"x{i} w", f"x{i + 1}") for i in range(10)]
    save(make_model(nodes, {"x0": w}, {"w": w}, outputs="x10"), tmp_path)
    script = """
        class Stop(Exception): pass
        armed = False
        def stop(*_):
            global armed
            if armed:
                armed = False
                raise Stop
        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, 0.003, 0.003)

        model = dunnage.Model("model.onnx", device)
        x = np.arange(256 * 256, dtype="f4").reshape(256, 256)
        for turn in range(4):
            try:
                armed = True
                model.run({"x0": x})
                threading.Event().wait(60)
            except Stop:
                print(np.array_equal(model.run({"x0": x + turn})["x10"], np.roll(x + turn, 10, 1)))
        signal.setitimer(signal.ITIMER_REAL, 0)
        dunnage.synchronize(device)
    """
    assert_prints(run(script, device, tmp_path), *["True"] * 4)


def test_a_handler_that_does_not_raise_leaves_the_wait_alone():
    script = """
        seen = []
        def note(*_): seen.append(dunnage.ones(2, device="cpu").sum().item())
        signal.signal(signal.SIGALRM, note)
        y = products(20, 1024)
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        print(y.numpy().trace())
        while not seen: pass
        print(seen)
    """
    assert_prints(run(script), "1024.0", "[2.0]")


def test_ctrl_c_ends_the_planner():
    script = """
        random = np.random.default_rng(1)
        lower = random.integers(0, 1000, 3000)
        sizes = random.integers(1, 1 << 20, 3000)
        buffers = np.stack([lower, lower + random.integers(1, 300, 3000), sizes], 1)
        interrupt(lambda: dunnage.plan(buffers, effort=10**15))
        print(dunnage.plan([(0, 2, 8), (1, 3, 8)], alignment=1).arena_bytes)
    """
    assert_prints(run(script), "interrupted", "16")


def test_ctrl_c_ends_a_compile(tmp_path):
    """The products are of constants, so compiling computes them."""
    nodes = [node("Expand", "one shape", "c0")]
    nodes += [node("MatMul", f"c{i} c{i}", f"c{i + 1}") for i in range(4000)]
    weights = {"one": np.float32(0), "shape": np.array([2048, 2048])}
    save(make_model([*nodes, node("Add", "x c4000")], {"x": floats(1)}, weights), tmp_path)
    script = """
        model = dunnage.Model("model.onnx", device)
        interrupt(lambda: model.run({"x": np.ones(1, "f4")}))
    """
    assert_prints(run(script, folder=tmp_path), "interrupted")


def test_a_child_does_not_wait_for_locks_that_its_parent_held(tmp_path):
    save(make_model([node("Neg", "x")], {"x": floats(2)}), tmp_path)
    script = """
        model, inside = dunnage.Model("model.onnx", device), threading.Semaphore(0)
        parent = os.getpid()

        def hold(x):
            if os.getpid() == parent:
                inside.release()
                threading.Event().wait()
            return -x

        fused = dunnage.fuse(hold)
        x = dunnage.ones(2, device=device)
        threading.Thread(target=fused, args=(x,), daemon=True).start()
        threading.Thread(target=model._run, args=({"x": x}, None, hold), daemon=True).start()
        inside.acquire(), inside.acquire()
        if os.fork():
            os._exit(os.waitstatus_to_exitcode(os.wait()[1]))

        signal.alarm(60)
        try:
            model.run({"x": np.ones(2, "f4")})
        except dunnage.DeviceError as error:
            print("forked" in str(error))
        print(fused(dunnage.ones(2, device="cpu")).tolist())
    """
    assert_prints(run(script, folder=tmp_path), "True", "[-1.0, -1.0]")


def test_trim_gives_freed_memory_back(device):
    own = dunnage.Device(device)
    kept = dunnage.arange(4, device=own)

    def blocks_taken_by_a_large_tensor():
        before = own.counters()["driver_allocations"]
        dunnage.empty(8 << 20, device=own)
        return own.counters()["driver_allocations"] - before

    assert [blocks_taken_by_a_large_tensor() for _ in range(2)] == [1, 0]
    own.trim()
    assert blocks_taken_by_a_large_tensor() == 1
    assert kept.tolist() == [0, 1, 2, 3]
