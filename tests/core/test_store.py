import gzip
import json
import os
import pickle
import random
import tracemalloc

import pytest
from core.made_profiles import solver

import flopline
from flopline.errors import FloplineError
from flopline.profile import store

HEADER = b"flopline profile 1\n"


def refusal(tmp_path, content):
    path = tmp_path / "bad.flopline"
    path.write_bytes(content)
    with pytest.raises(FloplineError) as caught:
        flopline.load(path)
    assert str(path) in str(caught.value) and "\n" not in str(caught.value)
    return str(caught.value)


def test_a_profile_comes_back_whole(tmp_path):
    profile = solver(scale=2**40)  # past 64 bits
    store.save(profile, tmp_path / "a.flopline")
    assert store.load(tmp_path / "a.flopline") == profile


def test_every_truncation_is_refused(tmp_path):
    content = store.encode(solver())
    for length in range(len(content)):
        refusal(tmp_path, content[:length])


def test_a_flipped_bit_never_changes_a_profile_silently(tmp_path):
    content, chance = store.encode(solver()), random.Random(1)
    for _ in range(200):
        damaged = bytearray(content)
        damaged[chance.randrange(len(HEADER) + 10, len(content))] ^= 1 << chance.randrange(8)
        (tmp_path / "a.flopline").write_bytes(damaged)
        try:
            assert store.load(tmp_path / "a.flopline") == solver()
        except FloplineError as error:
            assert "damaged" in str(error)


def test_foreign_and_newer_files(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    assert "not a flopline profile" in refusal(tmp_path, pickle.dumps(Payload()))
    assert "not a flopline profile" in refusal(tmp_path, b'{"schema_version": 1}')
    assert "damaged" in refusal(tmp_path, HEADER + gzip.compress(pickle.dumps(Payload())))
    nested = b'{"kind":"run","x":' + b"[" * 100_000
    assert "damaged" in refusal(tmp_path, HEADER + gzip.compress(nested))
    assert "upgrade" in refusal(tmp_path, b"flopline profile 2\nanything")
    assert not (tmp_path / "executed").exists()
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(FloplineError, match="cannot read"):
            flopline.load(path)


@pytest.mark.parametrize(
    "change",
    [
        {"stacks": [[0, 0]] * 9},
        {"stacks": [[None, 99]] * 9},
        {"counts": [[99, 0, {}]]},
        {"counts": [[-1, 0, {}]]},
        {"counts": [[0, 3, {}]]},
        {"counts": [[0, 0, {"flops": {"f64/256": -1}}]]},
        {"counts": [[0, 0, {"bytes": 10**40}]]},
        {"denormals": [[99, 1, 1]]},
        {"sampling": {"interval": 1, "samples": [[0, 99, "native", False, None, 1, 1]]}},
        {"operations": {"spans": [[0, 0, 0, 1, 1]]}},
        {"seconds": -1},
        {"kind": "other"},
    ],
)
def test_impossible_content_is_refused(change, tmp_path):
    content = json.loads(store.to_json(solver())) | change
    assert "damaged" in refusal(tmp_path, HEADER + gzip.compress(json.dumps(content).encode()))


def test_a_bomb_is_refused_without_being_unpacked(tmp_path):
    five_gigabytes = gzip.compress(b" " * 10_000_000) * 500
    tracemalloc.start()
    try:
        assert "128 MiB" in refusal(tmp_path, HEADER + five_gigabytes)
        assert tracemalloc.get_traced_memory()[1] < 3 * store.LARGEST_UNPACKED
    finally:
        tracemalloc.stop()


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "a.flopline"
    path.write_text("old")
    monkeypatch.setattr(os, "replace", full_disk)
    with pytest.raises(FloplineError, match="No space"):
        store.save(solver(), path)
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["a.flopline"]


def test_writing_follows_a_link_and_keeps_the_mode(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "a.flopline").symlink_to("real")
    store.save(solver(), tmp_path / "a.flopline")
    assert store.load(tmp_path / "real") == solver()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
