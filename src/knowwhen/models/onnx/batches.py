# ruff: noqa: RUF100
from knowwhen.models.batches import CPU_BATCH_TOKENS as CPU_BATCH_TOKENS  # noqa  # FORWARD
from knowwhen.models.batches import Tokens as Tokens  # noqa  # FORWARD
from knowwhen.models.batches import batches_by_length as batches_by_length  # noqa  # FORWARD
from knowwhen.models.batches import both_ends as both_ends  # noqa  # FORWARD
from knowwhen.models.batches import padded as padded  # noqa  # FORWARD
