from contextlib import ExitStack

import pytest
from line.rig import PATIENT, Plc, Process, Web

from linelens.line.config import load_config
from linelens.line.service import running


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(tmp_path, model_path, cleanup):
    """Start a monitor in this process, from the sections of a configuration. It gains `web`, `plc` and `stop`."""

    def start_monitor(address="", model=model_path, **sections):
        defaults = {
            "source": {"address": str(address), "timeout_s": 60},
            "http": {"port": 0},
            "history": {"folder": str(tmp_path / "history")},
            "plc": PATIENT,
        }
        defaults |= {name: {"port": 0} for name in ("modbus", "opcua") if name in sections}
        config = load_config(**{name: defaults.get(name, {}) | sections.get(name, {}) for name in defaults | sections})
        stack = cleanup.enter_context(ExitStack())
        line = stack.enter_context(running(model, config, threads=1))
        stack.callback(lambda: line.background.crashed and pytest.fail("a thread of the monitor crashed"))
        line.web, line.stop = stack.enter_context(Web(line.url)), stack.close
        if "modbus" in sections:
            line.plc = Plc(line.ports["modbus"])
            stack.callback(line.plc.client.close)
        return line

    return start_monitor


@pytest.fixture
def spawn(tmp_path, model_path, cleanup):
    """Start the real command, with its history in `tmp_path / "history"`."""

    def spawn_monitor(*words, config="", prelude=""):
        (tmp_path / "line.toml").write_text(config)
        options = ("--history", "history", "--config", "line.toml")
        process = Process(tmp_path, model_path, *words, *options, prelude=prelude)
        cleanup.callback(process.kill)
        return process

    return spawn_monitor


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "camera").mkdir()
    return tmp_path / "camera"
