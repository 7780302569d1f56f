"""The command, its settings, and what it may not do."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from handmade import picture
from line.rig import BAD, GOOD, image, program, stored

from linelens.core.errors import SettingsError
from linelens.line.config import load_config

PRODUCT = "[[cameras]]\nname = 'top'\n[[products]]\nnumber = 1\nname = 'cap'\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[modbuss]", "Did you mean 'modbus'"),
        ("[source]\nrat = 5", r"'rat' under \[source\].*Did you mean 'rate'"),
        ("[source]\nrate = nan", "source.rate"),
        ("[http]\nport = '80'", "http.port"),
        ("[history]\nfolder = 3", "history.folder"),
        ("http = 3", "http"),
        ("[http", "line 1|end of document"),
        ("[http]\nhost = '0.0.0.0'", "needs a token"),
        ("[http]\nhost = ''", "needs a token"),
        ("[modbus]\nhost = '0.0.0.0'", "addresses of its clients"),
        ("[modbus]\nallow = ['plc']", "'plc'"),
        ("[opcua]\nhost = '0.0.0.0'", "allow_anonymous"),
        ("[opcua]\nusername = 'plc'", "password"),
        ("[mqtt]\ntopic = 'a/#'", "topic"),
        ("[source]\ntrigger = 'software'", "needs a PLC"),
        ('[source]\naddress = "D:\\camera"', "single quotes"),
        ('[history]\nfolder = "hist\\new"', "history.folder.*single quotes"),
        ("[modbus]\nword_order = 'BIG'", '"big" or "little"'),
        ("[source]\npart_id_pattern = 'part'", "one group"),
        ("[source]\npart_id_pattern = 'part('", "regular expression"),
        ("[cameras]\nname = 'top'", "two pairs of brackets"),
        ("[[cameras]]\naddress = 'top'", "needs a `name`"),
        ("[[cameras]]\nname = 'top'\n" * 2, "Two cameras have the name"),
        ("[source]\nrate = 1\n[[cameras]]\nname = 'top'", "its own table"),
        (PRODUCT + "models = { tpo = 'a.onnx' }", "Did you mean 'top'"),
        (PRODUCT, r"\[products\].* needs `models`"),
        ("".join(f"[[cameras]]\nname = '{name}'\naddress = 'usb:0'\n" for name in "ab"), "same address"),
        (PRODUCT + "models = {}", "no model for the camera 'top'"),
    ],
)
def test_wrong_or_unsafe_settings_are_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.delenv("LINELENS_TOKEN", raising=False)
    (tmp_path / "line.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_config(tmp_path / "line.toml", http={"port": None})


def test_settings_are_read_with_a_byte_order_mark_and_refused_in_utf_16(tmp_path):
    (tmp_path / "line.toml").write_bytes("[http]\r\nport = 81".encode("utf-8-sig"))
    assert load_config(tmp_path / "line.toml").http.port == 81
    (tmp_path / "line.toml").write_text("[http]\r\nport = 81", "utf-16")
    with pytest.raises(SettingsError, match="Save it as UTF-8"):
        load_config(tmp_path / "line.toml")


def test_options_override_the_file_and_its_paths_are_relative_to_it(tmp_path, folder):
    (tmp_path / "line.toml").write_text(
        "[source]\naddress = 'camera'\nrate = 2\n[history]\nfolder = 'h'\n[modbus]\n[opcua]"
    )
    config = load_config(tmp_path / "line.toml", source={"rate": 9, "loop": None})
    assert (config.source.address, config.source.rate, config.history.folder) == (str(folder), 9, tmp_path / "h")
    assert {config.http.host, config.modbus.host, config.opcua.host} == {"127.0.0.1"}


@pytest.mark.parametrize("page", ["monitor.md", "plc.md", "station.md"])
def test_the_settings_in_the_docs_are_valid(tmp_path, page):
    examples = re.findall(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs" / page).read_text("utf-8"), re.S)
    assert examples
    for example in examples:
        (tmp_path / "line.toml").write_text(example, "utf-8")
        load_config(tmp_path / "line.toml")


def test_once_replays_a_video_and_exits(cli, model_path, tmp_path):
    np.save(tmp_path / "weld.npy", np.stack([picture(GOOD), picture(BAD)] * 10))
    done = cli("monitor", model_path, "weld.npy", "--once", "--rate", 1000, "--port", 0)
    assert (done.returncode, "Received 20 frames: 20 judged, 0 dropped" in done.stderr) == (0, True)
    assert [verdict for _, verdict in stored(tmp_path / "linelens-history")] == ["pass", "reject"] * 10


def test_a_missing_source_is_one_message_without_its_password(cli, model_path):
    done = cli("monitor", model_path, "ftp://admin:secret@127.0.0.1:1/video", "--port", 0)
    assert (done.returncode, "Cannot find the source" in done.stderr, "secret" in done.stderr) == (2, True, False)


def test_the_monitor_runs_without_pytorch(spawn):
    monitor = spawn(prelude="import sys; sys.modules.update(dict.fromkeys(['torch', 'timm', 'onnx', 'sklearn']))")
    assert monitor.web.predict(GOOD)["verdict"] == "pass"


@pytest.mark.skipif(sys.platform != "linux", reason="traces system calls")
@pytest.mark.parametrize("words", [["predict"], ["monitor", "--once", "--port", "0", "--config", "line.toml"]])
def test_predicting_and_monitoring_open_no_outbound_connection(model_path, folder, tmp_path, words):
    """strace also sees what native libraries do, such as ONNX Runtime's telemetry."""
    for index in range(5):
        (folder / f"{index}.png").write_bytes(image(BAD))
    (tmp_path / "line.toml").write_text("[source]\ntimeout_s = 60\n[modbus]\nport = 0\n[opcua]\nport = 0")
    tracer = [program("strace"), "-f", "--seccomp-bpf", "-o", "calls", "-e", "trace=%network,execve"]
    command = [sys.executable, "-m", "linelens", *words, model_path, folder]
    subprocess.run([*tracer, *command], cwd=tmp_path, check=True, capture_output=True, timeout=600)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert "execve" in calls[0]
    addressed = [call for call in calls if "sa_family=AF_INET" in call]
    assert not [call for call in addressed if re.search(r"\b(connect|sendto|sendm?msg)\(", call)]
    assert all('"127.0.0.1"' in call for call in addressed)
    assert bool(addressed) == (words[0] == "monitor")
