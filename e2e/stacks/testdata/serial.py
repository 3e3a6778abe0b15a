"""A script with no ranks. It waits for a child, while another thread keeps the GIL."""
import ctypes
import multiprocessing
import threading


def task(started):
    started.set()
    threading.Event().wait()


def hog():
    ctypes.PyDLL(None).write(2, b"ready\n", 6)
    ctypes.PyDLL(None).pause()


started = multiprocessing.Event()
worker = multiprocessing.Process(target=task, args=(started,))
worker.start()
started.wait()
print("not flushed")
threading.Timer(1, hog).start()
worker.join()
