"""Tasks for worker processes, in a module that those processes can import."""

import os
import signal
import time


def kill_process(_):
    os.kill(os.getpid(), signal.SIGKILL)


def block_process(_):
    time.sleep(600)


def get_pid(_):
    return os.getpid()
