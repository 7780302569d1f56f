"""A test rig around a real monitor: HTTP and PLC clients, and real servers on loopback."""

import os
import re
import shutil
import socket
import sqlite3
import struct
import subprocess
import sys
import time
from collections import namedtuple
from contextlib import closing

import cv2
import httpx
import pytest
from handmade import picture
from pymodbus.client import ModbusTcpClient

GOOD, BAD, UNSURE = 160, 80, 120
PASS, REJECT, REVIEW, FAULT = 1, 2, 3, 5
PATIENT = {"deadline_ms": 60_000, "max_gap_ms": 60_000}
"""PLC timing that a heavily loaded machine still meets."""


def until(condition, timeout_s=60):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def program(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not on PATH")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def image(level, suffix=".png", **options):
    return cv2.imencode(suffix, picture(level, **options))[1].tobytes()


def stored(folder, sql="SELECT id, verdict FROM results ORDER BY id"):
    with closing(sqlite3.connect(folder / "history.sqlite")) as db:
        return db.execute(sql).fetchall()


class Web(httpx.Client):
    def __init__(self, url, **options):
        super().__init__(base_url=url, timeout=60, trust_env=False, **options)

    def predict(self, level, part_id="", **options):
        return self.post("/predict", content=image(level, **options), params={"part_id": part_id}).json()

    def results(self, kind=None):
        records = self.get("/api/results", params={"limit": 10_000}).json()
        return [record for record in records if kind in (None, record["result_kind"])]

    def at_least(self, count, kind=None):
        return until(lambda: len(records := self.results(kind)) >= count and records)

    def health(self):
        return self.get("/health").json()


State = namedtuple("State", "ready busy overrun heartbeat valid verdict number part_id state confidence level margin")


class Plc:
    """Uses the register numbers of docs/plc.md, not the product's constants."""

    def __init__(self, port):
        self.client = ModbusTcpClient("127.0.0.1", port=port, timeout=60, retries=0)
        assert self.client.connect()

    def write(self, address, *values):
        assert not self.client.write_registers(address, list(values)).isError()

    def read(self):
        words = self.client.read_holding_registers(100, count=18).registers
        return State(*struct.unpack(">6H2I4f", struct.pack(">18H", *words)))

    def wait(self, flag):
        return until(lambda: getattr(state := self.read(), flag) and state)

    def trigger(self, part_id):
        self.write(0, *divmod(part_id, 65536), 1)
        self.write(2, 0)

    def open_gate(self, part_id):
        self.write(0, *divmod(part_id, 65536), 0, 0)
        self.write(3, 1)

    def acknowledge(self):
        self.write(4, 1)
        self.write(4, 0)

    def collect(self):
        state = self.wait("valid")
        self.acknowledge()
        return state


class Process:
    """`linelens monitor` as a process of its own."""

    def __init__(self, folder, *words, prelude=""):
        code = f"{prelude}\nfrom linelens.cli.main import main; main()"
        self.popen = subprocess.Popen(
            [sys.executable, "-c", code, "monitor", *map(str, words), "--port", "0"],
            cwd=folder,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self.said = ""
        while not (page := re.search(r"Page: (\S+)", self.said)):
            line = self.popen.stderr.readline()
            assert line, self.said
            self.said += line
        self.web = Web(page[1])

    def port(self, protocol):
        return int(re.search(rf"{protocol}: port (\d+)", self.said)[1])

    def stop(self):
        self.popen.terminate()
        self.said += self.popen.communicate(timeout=60)[1]
        assert "Traceback" not in self.said, self.said
        return self.popen.returncode

    def kill(self):
        self.popen.kill()
        self.popen.wait()
        self.popen.stderr.close()
        self.web.close()


class Server:
    """A program that listens on a loopback port, and can be stopped and started again."""

    def __init__(self, command, port, folder):
        self.command, self.port, self.folder = command, port, folder
        self.start()

    def start(self):
        self.popen = subprocess.Popen(
            self.command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
        until(lambda: is_open(self.port))

    def stop(self):
        self.popen.terminate()
        self.popen.wait()
