import pytest
from made import rows, save

from camoseg import CamosegError
from camoseg.storage.folder_lock import lock_folder
from camoseg.storage.outputs import RECORD, replacing, table


def enter(out, job="train", settings=None, inputs=None):
    with lock_folder(out, job, settings or {"fit": {"epochs": 1}}, inputs or {"a": "1", "b": "1"}):
        pass


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"job": "predict"}, "`camoseg train` wrote it"),
        ({"settings": {"fit": {"epochs": 2}}}, "fit.epochs was 1 and is now 2"),
        ({"inputs": {"a": "2", "c": "1"}}, "a has changed; b is gone; c is new"),
    ],
)
def test_only_the_same_job_may_return(tmp_path, change, reason):
    enter(tmp_path)
    enter(tmp_path)
    with pytest.raises(CamosegError, match=f"{reason}.*new --out"):
        enter(tmp_path, **change)


def test_the_users_files_are_left_alone(tmp_path):
    save(tmp_path / "notes.txt", "mine")
    with pytest.raises(CamosegError, match="did not write"):
        enter(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_one_writer_at_a_time(tmp_path):
    with (
        lock_folder(tmp_path, "train", {}, {}),
        pytest.raises(CamosegError, match="Another camoseg"),
    ):
        enter(tmp_path)


def test_a_later_format_is_refused(tmp_path):
    save(tmp_path / RECORD, {"format": 99})
    with pytest.raises(CamosegError, match="Upgrade camoseg"):
        enter(tmp_path)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def fail():
        with replacing(tmp_path / "a") as partial:
            partial.write_text("half")
            raise OSError

    save(tmp_path / "a", "old")
    with pytest.raises(OSError):  # noqa: PT011
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_text_stays_text_in_tables(tmp_path):
    with table(tmp_path / "a.csv", ["image", "score"]) as add:
        add("=1+1.jpg", -1)
        add('a,"b"\n.jpg', 0)
    assert rows(tmp_path / "a.csv") == [
        {"image": "'=1+1.jpg", "score": "-1"},
        {"image": 'a,"b"\n.jpg', "score": "0"},
    ]


def test_a_killed_save_is_swept_away(tmp_path):
    enter(tmp_path)
    enter(tmp_path / "inner")
    own, anothers = (save(tmp_path / name / ".abc.partial", "half") for name in ("work", "inner"))
    enter(tmp_path)
    assert (own.exists(), anothers.exists()) == (False, True)
