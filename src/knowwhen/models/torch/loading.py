"""Load a Hugging Face language model onto the best device at hand."""

import errno
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jinja2
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from knowwhen.errors import InputError
from knowwhen.models.hub import not_loaded, source_of
from knowwhen.models.torch.kernels import use_fast_kernels

LONGEST_CAUSE = 200
SPECIAL_IDS = ("bos_token_id", "eos_token_id", "decoder_start_token_id", "forced_bos_token_id")


def pick_device(name: str | None) -> torch.device:
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        probe = torch.zeros(1, device=name)
        probe.item()  # The "meta" device takes tensors, but holds no numbers.
        return probe.device
    except Exception:  # Each kind of missing device fails in its own way.
        raise InputError(
            f"--device {name} is not available here. Use cpu, cuda or mps, or leave it out."
        ) from None


def cause_of(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:LONGEST_CAUSE].rstrip(".")


@contextmanager
def quietly() -> Iterator[None]:
    """Transformers warns of much that needs no action. What does need some is checked here."""
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    hides_bars = logging.is_progress_bar_enabled() and not sys.stderr.isatty()
    logging.set_verbosity_error()
    if hides_bars:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if hides_bars:
            logging.enable_progress_bar()


@quietly()
def load_config(name: str, hint: str = "") -> Any:
    """`hint` is a further remedy for a name that is no model."""
    with _explaining_failure(name, hint):
        return transformers.AutoConfig.from_pretrained(
            source_of(name, hint), trust_remote_code=False
        )


def is_masked(config: Any) -> bool:
    kinds = config.architectures or []
    return any(masked in kind for kind in kinds for masked in ("ForMaskedLM", "ForPreTraining"))


def writes_text(config: Any) -> bool:
    """Transformers would give a classifier or a masked model a fresh head, and get noise."""
    kinds = config.architectures or []
    writers = ("CausalLM", "LMHead", "ConditionalGeneration", "MTModel", "EncoderDecoderModel")
    return not kinds or any(writer in kind for kind in kinds for writer in writers)


def load_language_model(name: str, device: torch.device, hint: str = "") -> tuple[Any, Any]:
    """Return a causal or encoder-decoder model, and its tokenizer."""
    config = load_config(name, hint)
    if not writes_text(config):
        raise InputError(
            f"{name} is a {config.architectures[0]}, which does not write text. Give a causal or "
            "encoder-decoder language model."
        )
    kind: Any = transformers.AutoModelForCausalLM
    if config.is_encoder_decoder:
        kind = transformers.AutoModelForSeq2SeqLM
    return load_model(name, kind, device)


@quietly()
def load_model(name: str, kind: Any, device: torch.device) -> tuple[Any, Any]:
    """Return a model with the head that `kind` gives, and its tokenizer. None of its code runs."""
    source = source_of(name)
    dtype = torch.float32 if device.type == "cpu" else "auto"  # Halves are slow on most CPUs.
    with _explaining_failure(name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        model, loaded = kind.from_pretrained(
            source, dtype=dtype, trust_remote_code=False, output_loading_info=True
        )
        if missing := sorted(loaded["missing_keys"]):
            raise InputError(
                f"{name} lacks weights that it needs to predict words, such as {missing[0]}. Give "
                "a whole language model."
            )
        model.name_or_path = name  # For messages, in place of a path into the cache.
        use_fast_kernels(model, device)
        try:
            return model.to(device).eval(), tokenizer
        except torch.OutOfMemoryError:
            raise InputError(f"{name} does not fit on {device}. Try --device cpu.") from None


@contextmanager
def _explaining_failure(name: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Transformers passes on the errors of the hub and of each format.
        for cause in (error, error.__cause__):
            if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
                raise cause from None
        raise not_loaded(name, cause_of(error), hint) from None


def positions_of(model: Any) -> int | None:
    """Return how many tokens a model can read, or None if its architecture sets no limit."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None)


def padded(
    rows: Sequence[Sequence[int]], filler: int, device: torch.device, side: str = "right"
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a batch of tokens, and its attention mask."""
    ids = [torch.tensor(row, dtype=torch.long) for row in rows]
    mask = pad_sequence([torch.ones_like(row) for row in ids], True, 0, side)
    return pad_sequence(ids, True, filler, side).to(device), mask.to(device)


def decode_plainly(model: Any, tokenizer: Any) -> set[int]:
    """Drop a model's own penalties and beams, which bend its likelihoods. Return its end tokens."""
    own = model.generation_config
    ends = own.eos_token_id if isinstance(own.eos_token_id, list) else [own.eos_token_id]
    special = {name: getattr(own, name, None) for name in SPECIAL_IDS}
    padding = tokenizer.pad_token_id or 0
    model.generation_config = transformers.GenerationConfig(**special, pad_token_id=padding)
    return {*ends, tokenizer.eos_token_id} - {None}


def as_chat(name: str, tokenizer: Any, messages: list[dict[str, str]]) -> str:
    try:
        template = tokenizer.apply_chat_template
        return str(template(messages, tokenize=False, add_generation_prompt=True))
    except jinja2.TemplateError as error:
        raise InputError(
            f"The chat template of {name} refuses the prompt ({error}). Leave out --system, or "
            "pass --no-chat."
        ) from None
