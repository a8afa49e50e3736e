"""Interrupts, second writers, damage and limits. None may lose a store or pass unnoticed."""

import errno
import itertools
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphpad as gp
from graphpad._cli.command import main

from helpers import ROOT, assert_same, numbered, python_env, run_python, sized
from stored_objects import version_1_dataset


def small(value):
    graph = gp.Graph({"nodes": gp.NodeSet([1, 2], np.full(3, value, np.float32))})
    return gp.Dataset(graph, splits={"test": [1]})


OLD, NEW = small(1), small(2)


def stored_value(folder):
    data = gp.Dataset.open(folder)
    gp.validate(data)
    return int(data.graph.nodes[0])


def run_until_line(count, function, paths, action):
    """Call `action` before the `count`-th line that runs in `paths`. Returns whether it came."""
    lines = itertools.count()

    def trace(frame, event, _):
        if not any(path in frame.f_code.co_filename for path in paths):
            return None
        if event == "line" and next(lines) == count:
            action()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(before)
    return next(lines) > count


def interrupt():
    raise KeyboardInterrupt


def save_by_writer(data, folder):
    with gp.io.StoreWriter(folder) as writer:
        writer.extend(data)


# An interrupt on the line that leaves a `with` block keeps Python from closing the block's file.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("save", "replacing"),
    [
        pytest.param(gp.Dataset.save, True, id="save over a store"),
        pytest.param(gp.Dataset.save, False, id="save in a new folder", marks=pytest.mark.slow),
        pytest.param(save_by_writer, True, id="writer over a store", marks=pytest.mark.slow),
        pytest.param(save_by_writer, False, id="writer in a new folder", marks=pytest.mark.slow),
    ],
)
def test_an_interrupt_at_each_line_of_a_save(tmp_path, save, replacing):
    folder, outcomes, errors = tmp_path / "store", [], []
    paths = ["graphpad/_data/store/", "graphpad/io/_writer.py", "/dataset.py"]
    for line in itertools.count():
        if replacing:
            OLD.save(folder)
        try:
            run_until_line(line, lambda: save(NEW, folder), paths, interrupt)
            break
        except KeyboardInterrupt as error:
            # A notebook keeps the last traceback, and so the writer. Only a `with` block that is
            # interrupted as it begins leaves its lock to the garbage collector.
            frames = [entry.name for entry in pytest.ExceptionInfo.from_exception(error).traceback]
            errors = [] if frames[-3] in ("__init__", "__enter__", "__exit__") else [error]
        outcomes.append(stored_value(folder) if (folder / "manifest.json").exists() else None)
        small(3).save(folder)
        assert (stored_value(folder), len(list(folder.iterdir()))) == (3, 4), (line, errors)
        shutil.rmtree(folder)
    assert [value for value, _ in itertools.groupby(outcomes)] == [1 if replacing else None, 2]
    assert len(outcomes) > 200


def test_a_store_is_replaced_at_each_line_of_opening_it(tmp_path):
    opened = []

    def open_store():
        opened.append(gp.Dataset.open(tmp_path))

    for line in itertools.count():
        OLD.save(tmp_path)
        if not run_until_line(line, open_store, ["_data/store/"], lambda: NEW.save(tmp_path)):
            break
        gp.validate(opened[-1])
        opened[-1] = int(opened[-1].graph.nodes[0])
    assert [value for value, _ in itertools.groupby(opened[:-1])] == [2, 1]


def test_a_second_writer_is_refused_at_once(tmp_path):
    OLD.save(tmp_path)
    with gp.io.StoreWriter(tmp_path) as writer:
        writer.extend([NEW[0]] * 5000)  # enough to reach the disk
        for second in (OLD.save, gp.io.StoreWriter):
            with pytest.raises(BlockingIOError, match="locked, because another writer"):
                second(tmp_path)
        assert stored_value(tmp_path) == 1
    assert (stored_value(tmp_path), len(gp.Dataset.open(tmp_path))) == (2, 5000)


def test_a_writer_that_fails_outside_a_with_block_unlocks(tmp_path):
    writer = gp.io.StoreWriter(tmp_path)
    with pytest.raises(ValueError, match="graph 1"):
        writer.extend([sized(1), *[NEW[0]] * 5000])
    NEW.save(tmp_path)
    assert stored_value(tmp_path) == 2


def test_a_killed_writer_leaves_no_lock_though_its_forked_worker_lives(tmp_path):
    script = f"""
import os, sys, graphpad as gp
writer = gp.io.StoreWriter({str(tmp_path)!r})
writer.extend([gp.Graph.from_edges([], [], 1)] * 5000)
if os.fork() == 0:
    print("ready", flush=True)
sys.stdin.read()
os._exit(0)
"""
    OLD.save(tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=python_env(), **pipes) as process:
        assert process.stdout.readline() == b"ready\n"
        with pytest.raises(BlockingIOError, match="another writer"):
            NEW.save(tmp_path)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        assert stored_value(tmp_path) == 1
        NEW.save(tmp_path)
    assert (stored_value(tmp_path), len(list(tmp_path.iterdir()))) == (2, 4)


def test_a_lock_on_a_file_that_its_last_holder_removed_does_not_count(tmp_path, monkeypatch):
    import fcntl

    first, flock, others = gp.io.StoreWriter(tmp_path, like=OLD), fcntl.flock, []

    def overtaken(*arguments):
        monkeypatch.undo()
        first.close()
        others.append(gp.io.StoreWriter(tmp_path, like=OLD))
        flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", overtaken)
    with pytest.raises(BlockingIOError, match="another writer"):
        NEW.save(tmp_path)
    others[0].close()


def no_locks(*_):
    raise OSError(errno.ENOLCK, "No locks available")


@pytest.mark.parametrize("have_locks", [(False, False), (True, False), (False, True)])
def test_a_second_writer_is_refused_without_the_systems_locks(tmp_path, monkeypatch, have_locks):
    import fcntl

    first, second = (fcntl.flock if has_locks else no_locks for has_locks in have_locks)
    monkeypatch.setattr(fcntl, "flock", first)
    with gp.io.StoreWriter(tmp_path) as writer:
        writer.extend(NEW)
        monkeypatch.setattr(fcntl, "flock", second)
        with pytest.raises(BlockingIOError, match=f"another writer.*process {os.getpid()}"):
            OLD.save(tmp_path)
    assert stored_value(tmp_path) == 2
    OLD.save(tmp_path)
    assert (stored_value(tmp_path), len(list(tmp_path.iterdir()))) == (1, 4)


def test_writers_that_start_together_without_locks_leave_a_whole_store(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", no_locks)
    start, finish = threading.Barrier(2), threading.Barrier(2)

    def write(data):
        start.wait()
        try:
            with gp.io.StoreWriter(tmp_path) as writer:
                writer.extend(data)
                finish.wait()
        except BlockingIOError:
            finish.wait()
            return False
        return True

    with ThreadPoolExecutor(2) as pool:
        saved = list(pool.map(write, [OLD, NEW]))
    assert sorted(saved) == [False, True]
    assert stored_value(tmp_path) == 1 + saved.index(True)


def test_the_claim_of_a_writer_that_has_ended(tmp_path, monkeypatch):
    monkeypatch.delattr("fcntl.flock")
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    with monkeypatch.context() as killed:
        killed.setattr(os, "getpid", lambda: ended.pid)
        overtaken = gp.io.StoreWriter(tmp_path, like=OLD)
    NEW.save(tmp_path)
    with pytest.raises(BlockingIOError, match="no longer has the lock"):
        overtaken.close()
    assert stored_value(tmp_path) == 2

    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("socket.gethostname", lambda: "another-node")
        gp.io.StoreWriter(tmp_path)
    with pytest.raises(BlockingIOError, match="on another-node.*delete") as error:
        OLD.save(tmp_path)
    os.remove(str(error.value).partition("delete ")[2])
    OLD.save(tmp_path)
    assert (stored_value(tmp_path), len(list(tmp_path.iterdir()))) == (1, 4)


def flip(path, byte, bit=0):
    contents = bytearray(path.read_bytes())
    contents[byte] ^= 1 << bit
    path.write_bytes(contents)


def test_a_flipped_bit_in_any_file_is_named(tmp_path):
    version_1_dataset().save(tmp_path)
    paths = list(tmp_path.glob("*.npy"))
    assert len(paths) == 20
    for path, byte in itertools.product(paths, (-1, -3)):
        flip(path, byte)
        with pytest.raises(ValueError, match=f"{path.name} is damaged"):
            gp.validate(gp.Dataset.open(tmp_path))
        flip(path, byte)
    gp.validate(gp.Dataset.open(tmp_path))


@pytest.mark.filterwarnings("ignore")  # NumPy warns of some of these headers.
def test_each_flipped_bit_of_a_header_is_a_value_error(tmp_path):
    OLD.save(tmp_path)
    (path,) = tmp_path.glob("*column-0.npy")
    for byte, bit in itertools.product(range(path.stat().st_size), range(8)):
        flip(path, byte, bit)
        with pytest.raises(ValueError, match=path.name):
            stored_value(tmp_path)
        flip(path, byte, bit)


def test_a_header_of_the_wrong_length_is_refused_without_checksums(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/store_v1", tmp_path / "store")
    flip(next(folder.glob("*column-12.npy")), 8, bit=2)
    with pytest.raises(ValueError, match="column-12.npy is truncated or damaged"):
        gp.Dataset.open(folder)


def test_a_changed_manifest_is_named_and_a_reformatted_one_is_not(tmp_path):
    OLD.save(tmp_path)
    path = tmp_path / "manifest.json"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert stored_value(tmp_path) == 1
    path.write_bytes(path.read_bytes().replace(b'"test"', b'"tesu"'))
    with pytest.raises(ValueError, match="manifest.json is damaged"):
        stored_value(tmp_path)


def test_damage_is_found_through_subsets_and_pickles(tmp_path):
    OLD.save(tmp_path)
    flip(next(tmp_path.glob("*column-0.npy")), -1)
    subset = gp.Dataset.open(tmp_path).subset([1])
    for data in (subset, pickle.loads(pickle.dumps(subset))):
        with pytest.raises(ValueError, match="column-0.npy is damaged"):
            gp.validate(data)


def test_a_checksum_is_as_the_manual_says(tmp_path):
    nodes = np.arange(5_000_000, dtype=np.float32)  # several writes, on two threads
    gp.Dataset(gp.Graph({"nodes": gp.NodeSet(len(nodes), nodes)})).save(tmp_path)
    (entry,) = json.loads((tmp_path / "manifest.json").read_text())["columns"]
    header = (tmp_path / entry["file"]).read_bytes()[: -nodes.nbytes]
    assert entry["crc32"] == zlib.crc32(nodes.tobytes() + header)
    assert_same(np.load(tmp_path / entry["file"]), nodes)


def test_the_verify_command(tmp_path, capsys):
    folder = str(shutil.copytree(ROOT / "tests/stored/store_v1", tmp_path / "store"))
    assert main(["verify", folder]) == 0
    assert "has no checksums" in capsys.readouterr().out
    assert main(["convert", folder, folder]) == main(["verify", folder]) == 0
    assert "3 graphs; all checksums match" in capsys.readouterr().out
    paths = [next(tmp_path.glob(f"store/*column-{i}.npy")) for i in (8, 12)]
    for path in paths:
        flip(path, -1)
    assert main(["verify", folder]) == 1
    assert f"{paths[0]}, {paths[1]} are damaged" in capsys.readouterr().err
    assert main(["verify", str(tmp_path)]) == 1
    assert "not a finished graphpad store" in capsys.readouterr().err


def test_converting_a_damaged_store_does_not_give_it_new_checksums(tmp_path, capsys):
    OLD.save(tmp_path)
    path = next(tmp_path.glob("*column-0.npy"))
    flip(path, -1)
    assert main(["convert", str(tmp_path), str(tmp_path)]) == 1
    assert f"{path} is damaged" in capsys.readouterr().err
    assert main(["verify", str(tmp_path)]) == 1
    assert "from the original data" in capsys.readouterr().err


def test_verify_says_if_the_manifest_has_lost_its_checksum(tmp_path, capsys):
    OLD.save(tmp_path)
    head, _, tail = (tmp_path / "manifest.json").read_text().rpartition('"crc32"')
    (tmp_path / "manifest.json").write_text(f'{head}"crc33"{tail}')
    assert main(["verify", str(tmp_path)]) == 0
    assert "has no checksums for some or all of its files" in capsys.readouterr().out


def test_a_pickle_of_a_replaced_store_says_so(tmp_path):
    OLD.save(tmp_path)
    old = gp.Dataset.open(tmp_path)
    NEW.save(tmp_path)
    gp.validate(old)
    with pytest.raises(FileNotFoundError, match="was replaced after this dataset was opened"):
        pickle.loads(pickle.dumps(old))
    pickled = pickle.dumps(gp.Dataset.open(tmp_path))
    next(tmp_path.glob("*column-0.npy")).unlink()
    with pytest.raises(FileNotFoundError, match="column-0.npy is missing"):
        pickle.loads(pickled)


def test_more_columns_than_open_files(tmp_path):
    features = {f"task{i}": np.float32([i]) for i in range(300)}
    gp.Dataset(numbered([1]).graph.replace(globals=features)).save(tmp_path / "a")
    script = f"""
import os, resource, graphpad as gp
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
try:
    print(gp.Dataset.open({str(tmp_path / "a")!r})[0].globals["task299"])
except OSError as error:
    files = [open(os.devnull) for _ in range(200)]  # None was left open.
    print(error)
"""
    printed = run_python("-c", script).stdout
    if sys.version_info >= (3, 13):
        assert printed == "[299.]\n"
    else:
        assert "303 columns, which takes this process past the limit of 256" in printed
