import json
import os
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from backtilt import code_cache
from backtilt.code_cache import Store

CODE = zlib.compress(b"machine code" * 100)
posix = pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[:-1],
        lambda own, other: own[: -len(CODE)] + zlib.compress(b"other code"),
        lambda own, other: other,
    ],
    ids=["empty", "cut short", "still decompresses", "another entry"],
)
def test_a_damaged_entry_is_missed_and_then_replaced(tmp_path, damage):
    store = Store(tmp_path)
    store.put("own", CODE)
    (own,) = tmp_path.iterdir()
    store.put("other", zlib.compress(b"other code"))
    (other,) = set(tmp_path.iterdir()) - {own}
    own.write_bytes(damage(own.read_bytes(), other.read_bytes()))
    assert store.get("own") is None
    store.put("own", CODE)
    assert store.get("own") == CODE


def test_the_folder_keeps_to_its_size_and_keeps_what_is_used(tmp_path):
    (tmp_path / "notes.txt").write_text("not the cache's")
    (tmp_path / "left.xla-part").write_bytes(bytes(1000))
    store = Store(tmp_path, 10_000)
    store.put("favourite", CODE)
    for index in range(40):
        for path in tmp_path.iterdir():
            os.utime(path, (path.stat().st_mtime - 10,) * 2)
        assert store.get("favourite") == CODE
        (store if index < 20 else Store(tmp_path, 10_000)).put(str(index), bytes(1000))
        assert sum(path.stat().st_size for path in tmp_path.glob("*.xla*")) <= 10_000
    store.put("huge", bytes(10_000))
    assert [store.get(key) for key in ("0", "39", "huge")] == [None, bytes(1000), None]
    assert [path.name for path in tmp_path.iterdir() if path.suffix != ".xla"] == ["notes.txt"]


def test_a_reader_never_meets_a_half_written_entry(tmp_path):
    versions = [bytes([index]) * 300_000 for index in range(4)]
    Store(tmp_path).put("key", versions[0])

    def work(code):
        store = Store(tmp_path)
        return all(store.put("key", code) or store.get("key") in versions for _ in range(25))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, versions))


def test_a_folder_that_cannot_be_written_is_only_an_empty_cache(tmp_path):
    store = Store(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    store.put("key", CODE)
    assert store.get("key") is None


@pytest.mark.skipif(sys.platform != "linux", reason="the default folder differs")
def test_the_default_folder_is_private_and_can_be_switched_off(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BACKTILT_CACHE", "off")
    assert code_cache.open_store() is None
    assert not list(tmp_path.iterdir())
    monkeypatch.delenv("BACKTILT_CACHE")
    assert code_cache.open_store()
    assert (tmp_path / "backtilt").stat().st_mode & 0o777 == 0o700


@posix
@pytest.mark.parametrize(("name", "why"), [("shared", "others may write"), ("file/folder", "Not a directory")])
def test_a_named_folder_that_will_not_do_is_reported(tmp_path, monkeypatch, capsys, name, why):
    (tmp_path / "file").touch()
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o777)
    monkeypatch.setenv("BACKTILT_CACHE", str(tmp_path / name))
    assert code_cache.open_store() is None
    assert why in capsys.readouterr().err


def test_jax_reads_and_writes_the_store(tmp_path):
    """The way in is private, so this is what notices if a new JAX closes it."""
    script = (
        "import jax, numpy; from backtilt import code_cache; from backtilt.pde.programs import Program\n"
        "jax.monitoring.register_event_listener(lambda event, **_: print(event))\n"
        "code_cache.want(); print(Program(lambda x: x * 3)(numpy.ones(())))"
    )
    environment = os.environ | {"BACKTILT_CACHE": str(tmp_path)}
    first, second = (subprocess.check_output([sys.executable, "-c", script], env=environment) for _ in range(2))
    assert (b"cache_hits" in first, b"cache_hits" in second) == (False, True)
    assert second.endswith(b"3.0\n")


@pytest.mark.slow
def test_commands_agree_when_they_race_and_when_the_entries_are_swapped(tmp_path):
    def solve(_=None):
        command = [sys.executable, "-m", "backtilt", "solve", "hjb", "--set", "dim=4", "--rtol", "0.01", "--json"]
        done = subprocess.run(command, capture_output=True, env=os.environ | {"BACKTILT_CACHE": str(tmp_path)})
        assert (done.returncode, done.stderr) == (0, b"")
        return json.loads(done.stdout)["value"]

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(solve, range(2))
    written = {path: path.stat().st_ino for path in tmp_path.glob("*.xla")}
    assert len(written) > 3
    assert one == other == solve()
    assert all(path.stat().st_ino == node for path, node in written.items())
    contents = [path.read_bytes() for path in written]
    for path, content in zip(written, contents[1:] + contents[:1], strict=True):
        path.write_bytes(content)
    assert solve() == one
