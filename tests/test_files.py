"""Atomic writes, partial files and locks."""

import os
import stat
import subprocess
import sys

import pytest
from filelock import Timeout

from tests.support import environment, steps
from vbench import files
from vbench.video.encode import VideoWriter

WRITER_SCRIPT = """
import sys
from pathlib import Path
from vbench import files
with files.atomic(Path(sys.argv[1])) as partial:
    partial.write_text("complete")
    print(flush=True)
    sys.stdin.read()
"""


def start_writer(path):
    command = [sys.executable, "-c", WRITER_SCRIPT, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment())
    process.stdout.readline()
    return process


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("target_exists", [True, False])
def test_atomic_writes_through_a_symlink(tmp_path, target_exists):
    target, link = tmp_path / "target.md", tmp_path / "link.md"
    if target_exists:
        target.write_text("old")
    link.symlink_to(target.name)
    files.write_text(link, "new")
    assert link.is_symlink()
    assert target.read_text() == "new"
    assert sorted(os.listdir(tmp_path)) == ["link.md", "target.md"]


def test_a_generated_video_does_not_overwrite_a_symlinks_target(tmp_path):
    target, link = tmp_path / "other run.mp4", tmp_path / "a.mp4"
    target.write_text("other")
    link.symlink_to(target)
    with VideoWriter(link, 8) as writer:
        writer.write(steps()[0])
    assert (target.read_text(), link.is_symlink()) == ("other", False)


@pytest.mark.parametrize("mode", [0o600, 0o666, 0o444])
def test_atomic_keeps_the_mode(tmp_path, mode):
    path = tmp_path / "a.md"
    path.touch()
    path.chmod(mode)
    files.write_text(path, "new")
    assert (path.read_text(), get_mode(path)) == ("new", mode)


def test_a_killed_writers_partial_file_is_removed_and_a_live_writers_is_kept(tmp_path):
    with start_writer(tmp_path / "live.txt") as live, start_writer(tmp_path / "killed.txt") as killed:
        killed.kill()
        killed.wait()
        assert len(list(tmp_path.glob(".*.partial"))) == 2
        files.write_text(tmp_path / "next.txt", "")
        assert len(list(tmp_path.glob(".*.partial"))) == 1
        live.communicate()
    assert sorted(os.listdir(tmp_path)) == ["live.txt", "next.txt"]
    assert tmp_path.joinpath("live.txt").read_text() == "complete"


def test_another_hosts_partial_file_is_removed_only_when_old(tmp_path):
    recent, old, unrelated = (
        tmp_path / name for name in (f".00000000-{'a' * 32}.partial", f".{'b' * 32}.partial", ".notes.partial")
    )
    for path in (recent, old, unrelated):
        path.touch()
    for path in (old, unrelated):
        os.utime(path, (0, 0))
    files.require_writable(tmp_path)
    assert set(tmp_path.iterdir()) == {recent, unrelated}


def test_a_directory_is_scanned_once_for_many_writes(tmp_path, monkeypatch):
    scanned, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda directory: scanned.append(directory) or listdir(directory))
    for index in range(5):
        files.write_text(tmp_path / f"{index}.txt", "")
    assert scanned == [tmp_path]


@pytest.mark.parametrize("lock_exists", [True, False])
def test_a_lock_file_is_writable_by_other_users(tmp_path, lock_exists):
    if lock_exists:
        tmp_path.joinpath(".a.lock").touch(0o644)
    with files.lock(tmp_path / "a"), pytest.raises(Timeout):
        files.lock(tmp_path / "a").acquire(blocking=False)
    assert get_mode(tmp_path / ".a.lock") == 0o666
