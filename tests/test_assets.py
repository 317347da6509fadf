"""Downloads, and checkpoints in every form that they are published in."""

import argparse
import collections
import hashlib
import io
import os
import pickle
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler

import pytest
import torch

from tests.parity.make_checkpoints import save_torchscript
from tests.support import CACHE, drawn, require, serving, write
from vbench.assets import cache, table
from vbench.assets.table import Asset
from vbench.errors import InputError
from vbench.models.checkpoints import read_tensors

DATA = random.Random(0).randbytes(3 << 20)
DIGEST = hashlib.sha256(DATA).hexdigest()
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{DIGEST}\nsize {len(DATA)}\n".encode()
PLACEHOLDERS = {"/page": b"<!doctype html><p>Sign in", "/lfs": LFS_POINTER, "/error": b'{"error": 1}', "/empty": b""}
TENSORS = {"a.weight": torch.arange(6.0).view(2, 3).T, "b": torch.ones(2, dtype=torch.float16)}


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("VBENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("HF_HUB_OFFLINE")
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("models/w.pth", DATA)
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = {**PLACEHOLDERS, "/zip": archive.getvalue()}.get(self.path, DATA)
            self.send_response(403 if self.path == "/forbidden" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if self.path in ("/broken", "/forbidden") else body)

    with serving(Handler) as address:
        yield address, asked


def test_one_download_serves_all_who_ask_at_once(server):
    address, asked = server
    with ThreadPoolExecutor(4) as threads:
        paths = list(threads.map(cache.fetch, [Asset("m/w.pth", f"{address}/w", DIGEST, "")] * 4))
    assert (asked, paths[0].read_bytes()) == (["/w"], DATA)


def test_a_zip_member_a_mirror_and_another_hub(server, monkeypatch):
    address, asked = server
    assert cache.fetch(Asset("m/w.pth", f"{address}/zip", DIGEST, "", "models/w.pth")).read_bytes() == DATA
    monkeypatch.setenv("HF_ENDPOINT", f"{address}/hub/")
    cache.fetch(Asset("m/hub.pth", f"{table.HUB}/org/w", DIGEST, ""))
    monkeypatch.setenv("VBENCH_MIRROR", f"{address}/mirror")
    cache.fetch(Asset("m/my file.pth", f"{address}/zip", DIGEST, "", "models/w.pth"))
    assert asked == ["/zip", "/hub/org/w", "/mirror/m/my%20file.pth"]


@pytest.mark.parametrize(
    ("route", "digest"),
    [
        *((r, d) for r in ("forbidden", "page", "broken", "lfs", "error", "empty") for d in (DIGEST, None)),
        ("other", "0" * 64),
    ],
)
def test_a_bad_download_leaves_nothing_and_says_what_to_do(server, tmp_path, route, digest):
    asset = Asset("m/w.pth", f"{server[0]}/{route}", digest, "")
    with pytest.raises(InputError) as error:
        cache.fetch(asset)
    assert asset.url in str(error.value)
    assert str(tmp_path / "cache/m/w.pth") in str(error.value)
    assert not list(tmp_path.joinpath("cache/m").iterdir())


def test_a_file_without_a_known_hash_is_trusted_only_as_downloaded(server):
    asset = Asset("m/w.pth", f"{server[0]}/w", None, "")
    assert not cache.is_published(asset, DIGEST)
    cache.fetch(asset)
    assert cache.is_published(asset, DIGEST)
    assert not cache.is_published(asset, "0" * 64)


def test_a_cached_lfs_pointer_is_unverified_and_downloaded_again(server, monkeypatch):
    asset = Asset("m/w.pth", f"{server[0]}/w", None, "")
    path, pointer_digest = cache.path_of(asset), hashlib.sha256(LFS_POINTER).hexdigest()
    path.parent.mkdir(parents=True)
    path.write_bytes(LFS_POINTER)
    path.with_name("w.pth.sha256").write_text(pointer_digest)
    assert not cache.is_published(asset, pointer_digest)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="the cached file is a Git LFS pointer"):
        patch.setenv("HF_HUB_OFFLINE", "1")
        cache.fetch(asset)
    assert cache.fetch(asset).read_bytes() == DATA
    assert cache.is_published(asset, DIGEST)


def test_a_download_works_without_stderr(server, monkeypatch):
    monkeypatch.setattr("sys.stderr", None)
    assert cache.fetch(Asset("m/w.pth", f"{server[0]}/w", DIGEST, "")).read_bytes() == DATA


def test_every_absent_file_is_named_before_work_starts(vbench, tmp_path, monkeypatch):
    monkeypatch.setenv("VBENCH_CACHE_DIR", str(tmp_path / "cache"))
    flags = "--videos_path", write(tmp_path / "a.mp4"), "--mode", "custom_input"
    refusal = vbench(
        "evaluate", *flags, "--dimension", "temporal_flickering subject_consistency dynamic_degree"
    ).refusal()
    for text in (table.DINO.url, table.RAFT.url, str(tmp_path / "cache" / table.DINO.name), "--profile lite"):
        assert text in refusal
    assert not tmp_path.joinpath("results/records").exists()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


class Config(dict):
    pass


def assert_same(found):
    assert found.keys() == TENSORS.keys()
    assert all(torch.equal(found[name], TENSORS[name]) for name in TENSORS)


@pytest.mark.parametrize("legacy", [False, True])
def test_extras_are_ignored_and_no_code_runs(tmp_path, legacy):
    state = collections.OrderedDict((f"module.{name}", torch.nn.Parameter(tensor)) for name, tensor in TENSORS.items())
    extras = {
        "optimizer": {"state": {0: torch.ones(1)}},
        "args": argparse.Namespace(a=1),
        "config": Config(b=[2]),
        "trap": Trap(tmp_path / "ran"),
    }
    torch.save({"state_dict": state, **extras}, tmp_path / "a.pth", _use_new_zipfile_serialization=not legacy)
    assert_same(read_tensors(tmp_path / "a.pth"))
    tmp_path.joinpath("b.pth").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with pytest.raises(InputError, match="not a checkpoint"):
        read_tensors(tmp_path / "b.pth")
    assert not tmp_path.joinpath("ran").exists()


def test_a_file_saved_from_cuda_with_typings_ordered_dict(tmp_path):
    torch.save({"model": collections.OrderedDict(TENSORS)}, tmp_path / "a.pth", _use_new_zipfile_serialization=False)
    data = tmp_path.joinpath("a.pth").read_bytes()
    changed = data.replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0").replace(b"ccollections\n", b"ctyping\n")
    assert b"cuda:0" in changed
    assert b"ctyping\nOrderedDict" in changed
    tmp_path.joinpath("a.pth").write_bytes(changed)
    assert_same(read_tensors(tmp_path / "a.pth"))


def test_a_torchscript_archive(tmp_path):
    network = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.ReLU(), torch.nn.LayerNorm(2))
    save_torchscript(network.state_dict(), tmp_path / "a.pt")
    torch.testing.assert_close(read_tensors(tmp_path / "a.pt"), dict(network.state_dict()))


@pytest.fixture
def own_raft(tmp_path, monkeypatch):
    """Saves a changed copy of the seeded RAFT into a cache of its own."""
    require(table.RAFT)
    monkeypatch.setenv("VBENCH_CACHE_DIR", str(tmp_path / "cache"))
    cache.path_of(table.RAFT).parent.mkdir(parents=True)
    return lambda change: torch.save(change(read_tensors(CACHE / table.RAFT.name)), cache.path_of(table.RAFT))


def test_a_missing_tensor_stops_the_run_and_broken_weights_fail_the_video(vbench, tmp_path, own_raft):
    flags = (
        "--videos_path",
        write(tmp_path / "a.mp4", drawn(count=3)),
        "--mode",
        "custom_input",
        "--dimension",
        "dynamic_degree",
    )
    own_raft(lambda state: {name: tensor for name, tensor in state.items() if name != "fnet.conv2.bias"})
    assert "lacks the tensor fnet.conv2.bias" in vbench("evaluate", *flags).refusal()
    for factor in (0, float("nan")):
        own_raft(lambda state, factor=factor: {name: tensor * factor for name, tensor in state.items()})
        call = vbench("evaluate", *flags)
        assert (call.code, call.results) == (1, {})
        assert "all zero or not finite" in call.out
    assert "raft.Raft: FAILS" in vbench("models", "verify").out
    own_raft(lambda state: state)
    assert "official (unverified weights)" in vbench("evaluate", *flags).out
    assert "official (unverified weights)" in tmp_path.joinpath("results/leaderboard.csv").read_text()
    verify = vbench("models", "verify")
    assert verify.code == 1
    assert "DIFFERS" in verify.out
    assert "raft.Raft: loads whole" in verify.out


def test_models_list_and_verify(vbench):
    listing = vbench("models", "list").out
    assert all(asset.name in listing and asset.licence in listing for asset in table.ALL)
    assert vbench("models", "download", "--profile", "lite").code == 0
    verify = vbench("models", "verify", "--profile", "lite")
    assert (verify.code, verify.out.count("loads whole")) == (0, 2)


@pytest.mark.large
def test_verify_tries_every_model(vbench):
    require(*table.ALL)
    out = vbench("models", "verify").out
    assert (out.count("loads whole"), out.count("FAILS")) == (16, 0)
