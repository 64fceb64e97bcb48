"""Load a Hugging Face model through Transformers. None of the model's own code is ever run."""

import errno
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import torch
import transformers

from knowwhen.errors import InputError, setting
from knowwhen.models.hub import not_loaded, source_of
from knowwhen.models.torch.kernels import use_fast_kernels

LONGEST_CAUSE = 200
# An encoder may lack these weights: the head, and the layer that some backbones put before it.
HEAD_WORDS = ("pooler", "classifier", "classification", "score", "summary", "logits_proj")


def pick_device(name: str | None) -> torch.device:
    """Return the named device once it has been tried, or the best that there is."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        probe = torch.zeros(1, device=name)
        probe.item()  # The "meta" device takes tensors, but holds no numbers.
        return probe.device
    except Exception:  # Each kind of missing device fails in its own way.
        raise InputError(
            f"{setting('device', name)} is not available here. Use cpu, cuda or mps, or leave it "
            "out."
        ) from None


def load_config(name: str, hint: str = "") -> Any:
    """Return a model's configuration. `hint` is a further remedy for a name that is no model."""
    with _explaining_failure(partial(not_loaded, name, hint=hint)):
        return from_pretrained(transformers.AutoConfig, source_of(name, hint))


def is_masked(config: Any) -> bool:
    """Tell whether a configuration is that of a masked language model."""
    kinds = config.architectures or []
    return any(masked in kind for kind in kinds for masked in ("ForMaskedLM", "ForPreTraining"))


def writes_text(config: Any) -> bool:
    """Tell whether a model can generate. Any other would get a fresh head, and write noise."""
    kinds = config.architectures or []
    writers = ("CausalLM", "LMHead", "ConditionalGeneration", "MTModel", "EncoderDecoderModel")
    return not kinds or any(writer in kind for kind in kinds for writer in writers)


def load_model(name: str, kind: Any, device: torch.device, dtype: Any = None) -> tuple[Any, Any]:
    """Return a language model of the auto class `kind`, ready to predict, and its tokenizer."""
    source = source_of(name)
    # Most CPUs are slow at 16 bits.
    dtype = dtype or (torch.float32 if device.type == "cpu" else "auto")
    with _explaining_failure(partial(not_loaded, name)):
        tokenizer = from_pretrained(transformers.AutoTokenizer, source)
        model, missing = _load_weights(kind, source, dtype=dtype)
        if missing:
            raise InputError(
                f"{name} lacks weights that it needs to predict words, such as {missing[0]}. Give "
                "a whole language model."
            )
        model.name_or_path = name  # For messages, in place of a path into the cache.
        use_fast_kernels(model, device)
        try:
            return model.to(device).eval(), tokenizer
        except torch.OutOfMemoryError:
            remedy = setting("device", "cpu")
            raise InputError(f"{name} does not fit on {device}. Try {remedy}.") from None


def load_encoder(name: str, argument: str, *, classify: bool = False) -> tuple[Any, Any]:
    """Return an encoder in full precision on the CPU, and its tokenizer.

    `argument` is the setting that named it. With `classify`, it has a head with two logits.
    """
    option = setting(argument)
    source = source_of(name, f"Or choose another {option}.")
    with explaining_encoder_failure(name, argument):
        config = from_pretrained(transformers.AutoConfig, source)
        if config.is_encoder_decoder:
            raise InputError(f"{name} has a decoder too. Give {option} a plain encoder, like BERT.")
        config.num_labels, config.use_cache = 2, False
        tokenizer = from_pretrained(transformers.AutoTokenizer, source)
        # A folder without a tokenizer's files gives one that knows only its special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise InputError(f"{name} has no tokenizer. Save one beside it, or change {option}.")
        tokenizer.backend_tokenizer.to_str()  # One that cannot be stored fails here, with a remedy.
        model, missing = _load_weights(
            encoder_class(classify),
            source,
            config=config,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
        )
        if len(tokenizer) > model.get_input_embeddings().num_embeddings:
            raise InputError(f"{name} has the tokenizer of another model. Change it, or {option}.")
    if needed := [key for key in missing if not any(word in key for word in HEAD_WORDS)]:
        raise InputError(
            f"{name} lacks weights such as {needed[0]}. Give {option} a whole encoder."
        )
    return model, tokenizer


def encoder_class(classify: bool) -> Any:
    """Return the auto class of an encoder, with or without a classifier's head."""
    return transformers.AutoModelForSequenceClassification if classify else transformers.AutoModel


def from_pretrained(kind: Any, source: str, **options: Any) -> Any:
    """Load a configuration, tokenizer or model. Every load goes through here."""
    with quietly():
        return kind.from_pretrained(source, trust_remote_code=False, **options)


def _load_weights(kind: Any, source: str, **options: Any) -> tuple[Any, list[str]]:
    """Return a model, and the sorted names of the weights that its files did not supply."""
    model, report = from_pretrained(kind, source, output_loading_info=True, **options)
    return model, sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])])


def explaining_encoder_failure(name: str, argument: str) -> AbstractContextManager[None]:
    """Blame the encoder for whatever fails inside, as it is loaded or first tried."""
    return _explaining_failure(
        lambda cause: InputError(
            f"{name} could not be loaded as a Hugging Face encoder ({cause}). Check the name or "
            f"folder and the network, or choose another with {setting(argument)}."
        )
    )


@contextmanager
def _explaining_failure(error_for: Callable[[str], InputError]) -> Iterator[None]:
    """Turn a failure into the error for its cause. A full disk or memory is raised as it is."""
    try:
        with quietly():
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Transformers passes on the errors of the hub and of each format.
        for cause in (error, error.__cause__):
            if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
                raise cause from None
        raise error_for(cause_of(error)) from None


def cause_of(error: BaseException) -> str:
    """Return the start of a library's error message, to be quoted in one of ours."""
    return str(error).strip().partition("\n")[0][:LONGEST_CAUSE].rstrip(".")


@contextmanager
def quietly() -> Iterator[None]:
    """Silence Transformers' warnings. The few that call for action are checked for here."""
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
