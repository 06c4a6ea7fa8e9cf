import errno
import fcntl
import gzip
import os
import tempfile
import time
from pathlib import Path

import pytest

from w2v.errors import W2VError
from w2v.io import check_outputs, open_output, stage_path
from w2v.io.locations import STDIN, STDOUT, get_file_identity
from w2v.runtime.resources import Mount, set_limits


@pytest.fixture(autouse=True)
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").write_bytes(b"old")
    return Path("old")


def write(location, content=b"new"):
    with open_output(location) as output:
        output.write(content)


def test_the_old_file_stays_until_the_new_one_is_whole(old):
    with pytest.raises(KeyboardInterrupt), open_output(old) as output:
        output.write(b"new")
        output.flush()
        assert old.read_bytes() == b"old"
        raise KeyboardInterrupt
    assert (os.listdir(), old.read_bytes()) == (["old"], b"old")


def test_replacing_keeps_links_and_permissions(old):
    old.chmod(0o640)
    Path("link").symlink_to(old)
    write("link")
    assert Path("link").is_symlink()
    assert (old.read_bytes(), old.stat().st_mode & 0o777) == (b"new", 0o640)


def test_a_stale_staging_directory_is_removed(old):
    os.makedirs(".old.partial-abc/old")
    write(old)
    assert (os.listdir(), old.read_bytes()) == (["old"], b"new")


def test_early_write_back_preserves_the_content(old):
    parts = [os.urandom(1 << 10) * count for count in (3000, 1, 5000, 4096)]
    with open_output(old) as output:
        output.writelines(parts)
    assert old.read_bytes() == b"".join(parts)


def test_the_longest_name(old):
    write("é" * 127)
    assert Path("é" * 127).read_bytes() == b"new"


def test_gzip_bytes_depend_on_the_data_alone(monkeypatch):
    write("a.gz")
    monkeypatch.setattr(time, "time", lambda: 1e9)
    write("b.gz")
    assert Path("a.gz").read_bytes() == Path("b.gz").read_bytes()


def test_a_full_disk_is_reported():
    with pytest.raises(W2VError, match="/dev/full: No space left"):
        write("/dev/full")


def test_a_staged_path_reaches_any_output(capsysbinary):
    for location in ("plain", "packed.gz", "-"):
        with stage_path(location) as path:
            Path(path).write_bytes(b"new")
    assert Path("plain").read_bytes() == gzip.decompress(Path("packed.gz").read_bytes()) == b"new"
    assert capsysbinary.readouterr().out == b"new"


def test_a_file_for_a_stream_is_staged_in_temp_dir(tmp_path):
    with set_limits(temp_dir=tmp_path), stage_path(os.devnull) as path:
        assert Path(path).is_relative_to(tmp_path)
        Path(path).touch()


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (["gone/new"], "gone/new: No such file"),
        (["old/new"], "old/new: Not a directory"),
        (["."], "is a directory"),
        (["new/"], "is a directory"),
        ([""], "is empty"),
        (["n" * 256], "File name too long"),
        (["-", "/dev/stdout"], "also another output"),
        (["new.zip"], "writes no zip"),
        (["./old"], "also an input"),
        (["hard-link"], "also an input"),
        (["new", "./new"], "also another output"),
        (["-", "-"], "also another output"),
    ],
)
def test_outputs_that_would_fail_or_destroy(old, outputs, cause):
    os.link(old, "hard-link")
    with pytest.raises(W2VError, match=cause):
        check_outputs(outputs, [old])
    assert old.read_bytes() == b"old"


def test_checking_leaves_nothing(old):
    check_outputs([None, "new", old, "-", os.devnull, os.devnull], ["-"])
    assert (os.listdir(), old.read_bytes()) == (["old"], b"old")


def test_a_read_only_file_is_refused(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anything
    with pytest.raises(W2VError, match="old: is read-only"):
        check_outputs([old])


def test_two_writers_of_one_file_both_finish(old):
    with open_output(old) as first:
        first.write(b"first")
        write(old, b"second")
        assert old.read_bytes() == b"second"
    assert (os.listdir(), old.read_bytes()) == (["old"], b"first")


def test_a_staging_directory_removed_before_it_is_locked_is_recreated(old, monkeypatch):
    lock = fcntl.flock

    def write_then_lock(*arguments):
        monkeypatch.setattr(fcntl, "flock", lock)
        write(old, b"second")
        lock(*arguments)

    monkeypatch.setattr(fcntl, "flock", write_then_lock)
    write(old, b"first")
    assert (os.listdir(), old.read_bytes()) == (["old"], b"first")


def create_failing_function(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_file_system_without_locks_or_modes_is_written(old, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", create_failing_function(errno.ENOSYS))
    monkeypatch.setattr(os, "chmod", create_failing_function(errno.EPERM))
    check_outputs([old])
    test_two_writers_of_one_file_both_finish(old)


@pytest.mark.parametrize("step", ["chmod", "replace", "fsync"])
def test_the_check_takes_each_step_of_the_save(old, monkeypatch, step):
    old.chmod(0o604)
    monkeypatch.setattr(os, step, create_failing_function(errno.ENOTSUP))
    with pytest.raises(W2VError, match="old: Operation not supported"):
        check_outputs([old])
    assert (os.listdir(), old.read_bytes()) == (["old"], b"old")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
def test_the_file_of_another_user_in_a_sticky_directory_is_refused():
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.chmod(directory, 0o1777)
        (other_file := Path(directory, "other_file")).touch()
        other_file.chmod(0o666)
        os.seteuid(65534)
        try:
            check_outputs([Path(directory, "mine")])
            with pytest.raises(W2VError, match="other_file: cannot be replaced"):
                check_outputs([other_file])
        finally:
            os.seteuid(0)


@pytest.mark.parametrize("name", ["/dev/fd/{}", "/proc/self/fd/{}", "/dev//fd/./{}", "link"])
def test_a_descriptor_is_written_at_its_offset(old, name):
    with old.open("r+b", buffering=0) as stream:
        stream.seek(3)
        Path("link").symlink_to(f"/proc/thread-self/fd/{stream.fileno()}")
        check_outputs([name := name.format(stream.fileno())])
        write(name)
        stream.write(b"end")
        with pytest.raises(W2VError, match="also an input"):
            check_outputs([name], [old])
    assert old.read_bytes() == b"oldnewend"


def test_a_descriptor_must_be_open_for_writing(old):
    with old.open("rb") as stream, pytest.raises(W2VError, match="not open for writing"):
        check_outputs([f"/dev/fd/{stream.fileno()}"])
    with pytest.raises(W2VError, match="Bad file descriptor"):
        check_outputs(["/dev/fd/999"])


@pytest.mark.parametrize(
    "spelling",
    [
        "S3A://data/a b",
        "s3://id:secret@data/a b",
        "https://data.s3.eu-west-1.amazonaws.com/a%20b?X-Amz-Signature=1",
        "https://s3.amazonaws.com/data/a%20b",
        "http://127.0.0.1:9/data/a%20b",
    ],
)
def test_an_s3_object_is_known_by_any_spelling(spelling, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:9")
    assert get_file_identity(spelling, STDIN) == get_file_identity("s3://data/a b", STDOUT)
    assert get_file_identity(spelling, STDIN) != get_file_identity("s3://data/a", STDOUT)


def test_only_an_update_replaces_its_own_input(old):
    check_outputs(["other"], update=(old, "./old"))
    for outputs, inputs, new in [([old], [], "new"), ([old], [], old), ([], [old], old)]:
        with pytest.raises(W2VError, match="old: is also"):
            check_outputs(outputs, inputs, update=(old, new))
    with old.open("ab") as stream, pytest.raises(W2VError, match="also an input"):
        check_outputs([], update=(old, f"/dev/fd/{stream.fileno()}"))


def test_a_mount_point_is_refused(old, monkeypatch):
    mount = Mount("/data/old", os.path.realpath(old), "ext4", ["rw"])
    monkeypatch.setattr("w2v.io.outputs.read_mounts", lambda: [mount])
    with pytest.raises(W2VError, match="old: is a mount point"):
        check_outputs([old])
    assert old.read_bytes() == b"old"
