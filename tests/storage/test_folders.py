import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from knowwhen import InputError
from knowwhen.storage.folders import FolderKind, open_folder, save_folder


class Description(BaseModel):
    format_version: int = 1
    number: int


KIND = FolderKind("thing", "make", Description, 1)


def weights(number):
    return {"a.bin": b"a%d" % number, "b.bin": b"b%d" % number, "shared.bin": b"same"}


def save(folder, number):
    save_folder(folder, Description(number=number), weights(number), KIND)


def save_and_open(folder, number):
    for _ in range(15):
        save(folder, number)
        for _ in range(5):
            description, files = open_folder(folder, KIND)
            assert files == weights(description.number)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_saves_and_loads_at_the_same_time_leave_and_see_a_whole_folder(tmp_path, kind):
    folder, fork = tmp_path / "new", multiprocessing.get_context("fork")
    with ThreadPoolExecutor(4) if kind == "threads" else ProcessPoolExecutor(4, fork) as pool:
        list(pool.map(save_and_open, [folder] * 4, range(4)))
    assert len(list(folder.iterdir())) == 4


@pytest.mark.parametrize("protected", ["", KIND.file])
def test_a_read_only_folder_opens_and_is_not_replaced(tmp_path, protected):
    save(tmp_path, 1)
    (tmp_path / protected).chmod(0o555)
    with pytest.raises(InputError, match="is read-only"):
        save(tmp_path, 2)
    assert open_folder(tmp_path, KIND)[1] == weights(1)
