"""Runs in the interpreter under test, which may have no pytest: scenarios.py PROBE NAME."""

import asyncio
import ctypes
import os
import queue
import random
import sys
import threading
import time

MAX_FRAMES, OUTER_FRAMES = 128, 16

probe = ctypes.CDLL(sys.argv[1])
for text_function in probe.probe_frame, probe.probe_native_frame, probe.probe_problems:
    text_function.restype = ctypes.c_char_p
probe.probe_thread_state.restype = probe.probe_main_thread_state.restype = ctypes.c_void_p
probe.probe_sample.argtypes = [ctypes.c_void_p]
probe.probe_init()
assert probe.probe_problems() == b"", probe.probe_problems()


def recorded(stack):
    frames = []
    while text := probe.probe_frame(stack, len(frames)):
        file, function, line = text.decode().split("\t")
        frames.append((file, function, int(line)))
    return frames


def traceback_from(frame):
    frames = []
    while frame:
        code = frame.f_code
        file = code.co_filename.replace("\udcff", "\ufffd")
        frames.append((file, getattr(code, "co_qualname", code.co_name), frame.f_lineno or 0))
        frame = frame.f_back
    if len(frames) > MAX_FRAMES:
        del frames[MAX_FRAMES - OUTER_FRAMES : -OUTER_FRAMES]
    return frames


def check(*_):
    """Takes the stack both ways, compares it with Python's own, and gives its id."""
    state = probe.probe_thread_state()
    here = sys._getframe
    own, sampled, want = probe.probe_take(), probe.probe_sample(state), traceback_from(here())
    assert recorded(own) == want, (recorded(own), want)
    assert sampled == own, (recorded(sampled), want)
    return own


def calls():
    class Trainer:
        def __init__(self):
            check()

        def __call__(self):
            return [check() for _ in range(2)]

        def __del__(self):
            ids.add(check())

        @property
        def loss(self):
            return max(
                0,
                check(),
            )

    # Often enough for the interpreter to specialise and inline the calls.
    ids = set()
    for _ in range(300):
        ids.update(Trainer()(), map(check, [0]), [Trainer().loss])
        try:
            raise KeyError
        except KeyError:
            first = check()
        assert check() != first
    assert len(ids) == 4, ids


def generators():
    def inner():
        yield check()
        try:
            yield check()
        finally:
            finished.append(check())

    def outer():
        yield from inner()

    async def leaf():
        await asyncio.sleep(0)
        return check()

    async def task():
        return await leaf()

    finished = []
    for _ in range(100):
        steps = outer()
        assert next(steps) != next(steps)
        steps.close()
    assert len(finished) == 100
    assert asyncio.run(task())


def line_tables():
    chance = random.Random(1)
    statements = [
        "check()",
        "x = [" + "check, " * 200 + "check()]",
        "check(\n" + "\n" * 300 + "check(),\n)",
        "for _ in range(2):\n\n  check()",
        "try:\n  check()\nfinally:\n  check()",
        "y = (check()\n  if check()\n  else 0)",
        "z = " + " " * 200 + "check()",
    ]
    for _ in range(20):
        gaps = (chance.choice([1, 1, 2, 3, 40, 130, 5000]) for _ in range(30))
        source = "".join("\n" * gap + chance.choice(statements) for gap in gaps)
        exec(compile(source, "tables.py", "exec"), {"check": check})


def names():
    class Text(str):
        pass

    for name in "plain", "größe", "训练", "𠀀𠀁":
        for file in f"/{name}/🙂.py", f"{name}.py", f"{name}\udcff.py", Text(name), "":
            source = f"def {name}():\n  check()\n{name}()"
            exec(compile(source, "", "exec").replace(co_filename=file), {"check": check})


def reused_addresses():
    addresses = set()
    rounds = 40000  # more than the caches hold
    for i in range(rounds):
        code = compile("\n" * (i % 7) + "stack = take()", f"<made {i:05}>", "exec")
        addresses.add(id(code))
        scope = {"take": probe.probe_take}
        exec(code, scope)
        assert recorded(scope["stack"])[0] == (f"<made {i:05}>", "<module>", i % 7 + 1)
        del code
    assert len(addresses) < rounds / 10


def defined_once():
    def run():
        ids.add(check())

    ids = set()
    for _ in range(8):
        thread = threading.Thread(target=run)
        thread.start()
        thread.join()
    for _ in range(100):
        exec("run()", {"run": run})
    assert len(ids) == probe.probe_definitions() == 2


def deep():
    def descend(depth):
        return descend(depth - 1) if depth else check()

    sys.setrecursionlimit(3000)
    for depth in [*range(115, 135), *range(245, 260), 2000]:
        descend(depth)


def forked():
    child = None
    for _ in range(2):
        check()
        if child is None:
            child = os.fork()
    assert probe.probe_main_thread_state() == probe.probe_thread_state()
    if child:
        assert os.waitpid(child, 0)[1] == 0


def waiting_thread():
    def wait():
        states.put((probe.probe_thread_state(), probe.probe_main_thread_state()))
        lock.acquire()

    states, lock = queue.Queue(), threading.Lock()
    with lock:
        thread = threading.Thread(target=wait)
        thread.start()
        state, main_state = states.get()
        assert state != main_state == probe.probe_thread_state()
        frames = sys._current_frames
        while recorded(probe.probe_sample(state)) != traceback_from(frames()[thread.ident]):
            time.sleep(0.001)
    thread.join()


def garbage_states():
    chance = random.Random(2)
    words = (ctypes.c_uint64 * 4096)()
    base, own = ctypes.addressof(words), probe.probe_thread_state()
    interpreter = ctypes.c_uint64.from_address(own + 16).value
    for _ in range(30):
        # Pointers that lead to each other, to real objects and to nowhere.
        others = [0, 8, 2**63, id(check), id("text"), interpreter, interpreter]
        words[:] = [chance.choice([base + 8 * chance.randrange(4000)] * 7 + others) for _ in words]
        assert not any(probe.probe_sample(base + 8 * i) for i in range(200))
    assert not any(map(probe.probe_sample, [None, 1, 2**64 - 8]))


def leaf_a(size):
    return sum(range(size))


def leaf_b(size):
    yield sum(range(size))


def branch_a(size):
    return leaf_a(size)


def branch_b(size):
    return list(leaf_b(size))


def busy_and_exiting_threads():
    states, ids = (ctypes.c_void_p * 3)(), (ctypes.c_uint32 * 30000)()
    mistakes = []

    def work(slot, rounds):
        states[slot] = probe.probe_thread_state()
        for i in range(rounds):
            for size in 0, 30, 100, 300, 3000:
                branch_a(size)
                branch_b(size)
            exec(compile("\n" * (i % 5) + "branch_a(300)", f"made{i % 5 + 1}", "exec"))

    def sample():
        sizes = ctypes.c_size_t(len(states)), ctypes.c_size_t(len(ids))
        mistakes.append(probe.probe_sample_many(states, sizes[0], ids, sizes[1]))

    sampler = threading.Thread(target=sample)
    sampler.start()
    while sampler.is_alive():
        threads = [threading.Thread(target=work, args=(slot, 10)) for slot in (1, 2)]
        for thread in threads:
            thread.start()
        work(0, 30)
        for thread in threads:
            thread.join()

    stacks = {stack: recorded(stack) for stack in set(ids)}
    callers = {"leaf_a": "branch_a", "leaf_b": "branch_b"}
    in_leaf = impossible = 0
    for frames in map(stacks.get, ids):
        if frames and frames[0][1] in callers:
            in_leaf += 1
            impossible += len(frames) < 2 or frames[1][1] != callers[frames[0][1]]
        assert all(
            line in (0, int(file[4:])) for file, _, line in frames if file.startswith("made")
        ), frames
    assert mistakes == [0]
    assert in_leaf > 0
    # Two readings can be torn alike, but only by a rare coincidence.
    assert impossible <= 2 + in_leaf / 100, (impossible, in_leaf)


def shutdown():
    holding_gil = ctypes.PyDLL(sys.argv[1])

    class Late:
        # Globals may be gone by the time this runs.
        def __del__(
            self,
            take=holding_gil.probe_take,
            frame=probe.probe_frame,
            write=os.write,
            finalizing=sys.is_finalizing,
        ):
            write(1, frame(take(), 0) if finalizing() else b"too early")

    def descend(depth):
        return descend(depth - 1) if depth else probe.probe_take_until_exit()

    for _ in range(2):
        threading.Thread(target=descend, args=(300,), daemon=True).start()
    while probe.probe_definitions() == 0:
        time.sleep(0.001)
    sys.late = Late()


def native_frames():
    def nested(_):
        index = 0
        while text := probe.probe_native_frame(index):
            print(text.decode())
            index += 1

    list(map(nested, [0]))  # enters the evaluator a second time


globals()[sys.argv[2]]()
