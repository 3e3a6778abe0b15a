"""Stops threads in awkward places, and writes to descriptor 3 what Python itself says of their stacks."""
import ctypes
import json
import os
import sys
import threading
import time
import traceback

sys.setswitchinterval(100)  # a thread runs until it blocks
held = threading.Lock()
held.acquire()


def stop(*_):
    held.acquire()


def over_lines():
    return stop(
        1,
        [2,
         3],
    )


def chained():
    (held
     .acquire())


def generator():
    yield [stop()
           for _ in range(1)]


async def coroutine():
    stop()


class Größe:
    def __init__(self):
        self.慢()

    def 慢(self):
        sorted([1, 2], key=stop)


def deep(n):
    return deep(n - 1) if n else stop()


def handling():
    try:
        raise ValueError
    except ValueError:
        with open(os.devnull):
            stop()


def specialised():
    class Made:
        def __init__(self, last):
            if last:
                stop()

    for i in range(2000):
        Made(i == 1999)


far = {"stop": stop}
exec(compile("def far():\n    x = 0\n" + "    x += 1\n" * 400 + "\n" * 300 + "    while True:\n        stop()\n", "/made/🐍.py", "exec"), far)

targets = [over_lines, chained, lambda: next(generator()), lambda: coroutine().send(None), Größe, lambda: deep(300), handling, specialised, far["far"]]
threads = [threading.Thread(target=target, daemon=True) for target in targets]
for thread in threads:
    thread.start()


def stacks():
    frames = sys._current_frames()
    return {
        thread.native_id: [{"function": f.name, "file": f.filename, "line": f.lineno} for f in reversed(traceback.extract_stack(frames[thread.ident]))]
        for thread in threads
    }


def has_stopped(stack):
    first = {"stop": stop, "chained": chained}.get(stack[0]["function"])
    return first and stack[0]["line"] > first.__code__.co_firstlineno


while not all(map(has_stopped, stacks().values())):
    time.sleep(0.01)

print("x" * 9000)
sys.stdout.flush()
sys.stdout.buffer.write(b"bytes\n")
print("text")
print("größer", end="")
sys.stdout = open(os.devnull, "w")
print("elsewhere")
os.write(3, json.dumps(stacks()).encode())
os.close(3)
ctypes.PyDLL(None).pause()  # with the GIL
