"""A Hugging Face encoder with a two-logit head."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import transformers

from knowwhen.errors import InputError, warn
from knowwhen.methods.apricot.head import LayerHead, part_masks
from knowwhen.methods.apricot.inputs import Format, Reader
from knowwhen.methods.apricot.settings import Recipe
from knowwhen.models.hub import source_of
from knowwhen.models.onnx.batches import CPU_BATCH_TOKENS, Tokens, batches_by_length, padded
from knowwhen.models.torch.loading import cause_of, quietly
from knowwhen.stats.arrays import Floats
from knowwhen.terminal.progress import progress

ACCELERATOR_BATCH_TOKENS = 16_384
ROWS_TO_START_A_HEAD = 4000
# Weights that may be new: the head, and the layer that some backbones put before it.
HEAD_WORDS = ("pooler", "classifier", "classification", "score", "summary", "logits_proj")


class Network(torch.nn.Module):
    """Token ids in, log-odds out: the second logit less the first, which is all softmax sees."""

    def __init__(self, model: Any, form: Format) -> None:
        super().__init__()
        self.model, self._form = model, form
        self.head: LayerHead | None = None  # None: the model has a classifier of its own.

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        if self.head is None:
            logits: torch.Tensor = self.model(input_ids=input_ids, attention_mask=attention_mask)[0]
        else:
            logits = self.head(self.layer_means(input_ids, attention_mask))
        return logits[:, 1].float() - logits[:, 0].float()

    def layer_means(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Return the mean token vector of each part at each layer: rows by those by width."""
        output = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        weights = part_masks(ids, mask, self._form).float()
        weights = weights / weights.sum(2, keepdim=True).clamp(min=1)
        return torch.cat([weights @ layer for layer in output.hidden_states[1:]], dim=1)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def start_training(self) -> None:
        """Frozen parts do without dropout, which is slow on a CPU and would only add noise."""
        self.train()
        for part in self.modules():
            frozen = [not weight.requires_grad for weight in part.parameters()]
            if frozen and all(frozen):
                part.eval()

    def trained(self) -> dict[str, torch.nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def snapshot(self) -> dict[str, torch.Tensor]:
        return {name: w.detach().to("cpu", copy=True) for name, w in self.trained().items()}

    def restore(self, snapshot: dict[str, torch.Tensor]) -> None:
        self.load_state_dict(snapshot, strict=False)

    @torch.no_grad()
    def start_head(self, tokens: Sequence[Tokens], targets: Floats, *, balanced: bool) -> None:
        if self.head is None:
            return
        self.eval()
        rows = np.random.default_rng(0).permutation(len(tokens))[:ROWS_TO_START_A_HEAD]
        drawn = [tokens[row] for row in rows]
        means = np.empty((len(rows), *self.head.centre.shape), dtype=np.float32)
        with progress("Reading answers", total=len(rows)) as bar:
            for batch in batches_by_length(drawn, batch_tokens(self.device)):
                means[batch] = (
                    self.layer_means(*as_tensors(drawn, batch, self.device)).cpu().numpy()
                )
                bar.update(len(batch))
        self.head.start_from(means, targets[rows], balanced=balanced)

    @torch.no_grad()
    def logits(self, tokens: Sequence[Tokens], most_tokens: int) -> Floats:
        """Score in full precision, as the exported model will."""
        self.eval()
        logits = np.empty(len(tokens))
        for batch in batches_by_length(tokens, most_tokens):
            logits[batch] = self(*as_tensors(tokens, batch, self.device)).cpu().numpy()
        return logits


def batch_tokens(device: torch.device) -> int:
    return CPU_BATCH_TOKENS if device.type == "cpu" else ACCELERATOR_BATCH_TOKENS


def as_tensors(
    tokens: Sequence[Tokens], rows: Sequence[int], device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    ids, mask = padded([tokens[row] for row in rows])
    return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device)


def open_network(recipe: Recipe) -> tuple[Network, Reader]:
    """Load the backbone, and give it a fresh head."""
    model, tokenizer = load_encoder(recipe.backbone, "--backbone", classify=recipe.head == "own")
    most = most_tokens_of(model, tokenizer)
    if most < recipe.max_tokens:
        warn(f"{recipe.backbone} reads at most {most} tokens, so rows are cut to that.")
    reader = reader_for(tokenizer, recipe.inputs, min(most, recipe.max_tokens))
    network = Network(model, reader.form)
    if recipe.head == "layers":
        with _loading(recipe.backbone, "--backbone"), torch.no_grad():
            example = network.layer_means(*as_tensors([[1] * 7], [0], network.device))
        network.head = LayerHead(*example.shape[1:])
        _freeze_lower_half(model)
    return network, reader


def load_encoder(name: str, flag: str, *, classify: bool = False) -> tuple[Any, Any]:
    """Return a model and its tokenizer. No code of the model's runs."""
    source = source_of(name, f"Or choose another {flag}.")
    kind = transformers.AutoModelForSequenceClassification if classify else transformers.AutoModel
    with _loading(name, flag):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if config.is_encoder_decoder:
            raise InputError(f"{name} has a decoder too. Give {flag} a plain encoder, like BERT.")
        config.num_labels, config.use_cache = 2, False
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        # A folder without a tokenizer's files gives one that knows only its special tokens.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise InputError(f"{name} has no tokenizer. Save one beside it, or change {flag}.")
        tokenizer.backend_tokenizer.to_str()  # One that cannot be stored fails here, with a remedy.
        model, loaded = kind.from_pretrained(
            source,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
        if len(tokenizer) > model.get_input_embeddings().num_embeddings:
            raise InputError(f"{name} has the tokenizer of another model. Change it, or {flag}.")
    unloaded = [*loaded["missing_keys"], *(key for key, *_ in loaded["mismatched_keys"])]
    if missing := sorted(key for key in unloaded if not any(word in key for word in HEAD_WORDS)):
        raise InputError(f"{name} lacks weights such as {missing[0]}. Give {flag} a whole encoder.")
    return model, tokenizer


def most_tokens_of(model: Any, tokenizer: Any) -> int:
    positions = getattr(model.config, "max_position_embeddings", None) or 0
    # RoBERTa and its kin count positions from after their padding token.
    unused = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", -1) + 1
    return int(min(positions - unused if positions > 0 else math.inf, tokenizer.model_max_length))


def reader_for(tokenizer: Any, inputs: tuple[str, ...], max_tokens: int) -> Reader:
    example = tokenizer("a", return_special_tokens_mask=True)
    ids, special = example["input_ids"], example["special_tokens_mask"]
    first, after_last = special.index(0), len(special) - special[::-1].index(0)
    separators = tokenizer.sep_token_id, tokenizer.eos_token_id
    form = Format(
        inputs=inputs,
        max_tokens=max_tokens,
        opening=ids[:first],
        separator=tuple(token for token in separators if token is not None)[:1],
        closing=ids[after_last:],
    )
    return Reader(form, tokenizer.backend_tokenizer.to_str())


def _freeze_lower_half(model: Any) -> None:
    """A few thousand labels gain little from moving these, and a step is faster without."""
    depth = getattr(model.config, "num_hidden_layers", 0)
    lists = (part for part in model.modules() if isinstance(part, torch.nn.ModuleList))
    layers = next((part for part in lists if len(part) == depth), None)
    if layers is None:
        model.get_input_embeddings().requires_grad_(False)
    else:
        model.requires_grad_(False)
        layers[depth // 2 :].requires_grad_(True)


@contextmanager
def _loading(name: str, flag: str) -> Iterator[None]:
    try:
        with quietly():
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Transformers passes on the errors of the hub and of each format.
        raise InputError(
            f"{name} could not be loaded as a Hugging Face encoder ({cause_of(error)}). Check the "
            f"name or folder and the network, or choose another with {flag}."
        ) from None
