import pytest
import torch

from knowwhen import InputError
from knowwhen.models.torch.memory import is_out_of_memory, within_memory


def test_an_allocation_that_really_fails_is_explained():
    with pytest.raises(InputError, match="Lower `batch_size`"), within_memory():
        torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), True),
        (torch.OutOfMemoryError(), True),
        (RuntimeError("MPS backend out of memory"), True),
        (Exception("Exception during initialization: std::bad_alloc"), True),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), False),
    ],
)
def test_only_a_lack_of_memory_counts(error, expected):
    assert is_out_of_memory(error) == expected
