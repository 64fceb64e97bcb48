"""Hugging Face encoders: with a two-logit head to fine-tune, or as they are to embed questions."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from knowwhen.errors import InputError, warn
from knowwhen.methods.apricot.inputs import InputFormat, InputTokenizer
from knowwhen.methods.fine_tuned import Recipe
from knowwhen.models.batches import CPU_BATCH_TOKENS, Tokens, batches_by_length, padded
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.small_model import Vectors, find_encoder
from knowwhen.models.torch.loading import explaining_encoder_failure, load_encoder
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats
from knowwhen.stats.logistic import fit_logistic
from knowwhen.terminal.progress import progress

ACCELERATOR_BATCH_TOKENS = 16_384
ROWS_TO_START_A_HEAD = 4000
LOGIT_STD = 0.75  # How far log-odds are expected to vary between rows.
MOST_TOKENS_TO_EMBED = 384


def part_masks(ids: Tensor, mask: Tensor, form: InputFormat) -> Tensor:
    """Mark the tokens of each part, with the separator that ends it: rows by parts by tokens."""
    if not form.separator:
        return mask.unsqueeze(1)
    (separator,) = form.separator
    ends = (ids == separator).long()
    numbers = (ends.cumsum(1) - ends - form.opening.count(separator)).clamp(0, form.parts - 1)
    return torch.stack([mask * (numbers == part).long() for part in range(form.parts)], dim=1)


class LayerHead(torch.nn.Module):
    """The head for small logs: a linear layer on the mean token vector of each part at each layer.

    The middle layers of a sentence encoder say more about mistakes than its last, which keeps
    little but the topic. And in one mean, a long question would drown a short answer.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, vectors: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(vectors, width))
        self.register_buffer("scale", torch.ones(vectors, 1))
        self.linear = torch.nn.Linear(vectors * width, 2)

    def forward(self, means: Tensor) -> Tensor:
        logits: Tensor = self.linear(((means - self.centre) * self.scale).flatten(1))
        return logits

    @torch.no_grad()
    def start_from(self, means: NDArray[np.float32], targets: Floats, *, balanced: bool) -> None:
        """Fit the head alone first, since a random one would bend the backbone towards noise."""
        centre = means.mean(axis=0)
        stds = means.std(axis=0).mean(axis=1, keepdims=True) * math.sqrt(centre.size)
        scale = 1 / np.maximum(stds, 1e-2)
        columns = means - centre
        columns *= scale
        weights, intercept = fit_logistic(
            [columns.reshape(len(means), -1)], targets, prior_sd=LOGIT_STD
        )
        self.centre.copy_(torch.from_numpy(centre))
        self.scale.copy_(torch.from_numpy(scale))
        self.linear.weight.copy_(torch.from_numpy(np.stack([-weights, weights]) / 2).float())
        self.linear.bias.copy_(torch.tensor([0, 0 if balanced else intercept]))


class Network(torch.nn.Module):
    """Token ids in, log-odds out: the second logit less the first, which is all softmax sees."""

    def __init__(self, model: Any, form: InputFormat) -> None:
        super().__init__()
        self.model, self._form = model, form
        self.head: LayerHead | None = None  # None: the model has a classifier of its own.

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        if self.head is None:
            logits: Tensor = self.model(input_ids=input_ids, attention_mask=attention_mask)[0]
        else:
            logits = self.head(self.layer_means(input_ids, attention_mask))
        return logits[:, 1].float() - logits[:, 0].float()

    def layer_means(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Return the mean token vector of each part at each layer: rows by those by width."""
        output = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        weights = part_masks(ids, mask, self._form).float()
        weights = weights / weights.sum(2, keepdim=True).clamp(min=1)
        return torch.cat([weights @ layer for layer in output.hidden_states[1:]], dim=1)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def start_training(self) -> None:
        """Turn dropout on, except in frozen parts, where it would only add time and noise."""
        self.train()
        for part in self.modules():
            frozen = [not weight.requires_grad for weight in part.parameters()]
            if frozen and all(frozen):
                part.eval()

    def trained(self) -> dict[str, torch.nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def snapshot(self) -> dict[str, Tensor]:
        """Copy the weights that are being trained."""
        return {name: w.detach().to("cpu", copy=True) for name, w in self.trained().items()}

    def restore(self, snapshot: dict[str, Tensor]) -> None:
        self.load_state_dict(snapshot, strict=False)

    @torch.no_grad()
    def start_head(self, tokens: Sequence[Tokens], targets: Floats, *, balanced: bool) -> None:
        """Fit a `LayerHead` on the backbone as it is, before any step of training."""
        if self.head is None:
            return
        self.eval()
        rows = np.random.default_rng(0).permutation(len(tokens))[:ROWS_TO_START_A_HEAD]
        means = np.empty((len(rows), *self.head.centre.shape), dtype=np.float32)
        with progress("Reading answers", total=len(rows)) as bar:
            for batch, ids, mask in batches([tokens[row] for row in rows], self.device):
                means[batch] = self.layer_means(ids, mask).cpu().numpy()
                bar.update(len(batch))
        self.head.start_from(means, targets[rows], balanced=balanced)

    @torch.no_grad()
    def logits(self, tokens: Sequence[Tokens], most_tokens: int) -> Floats:
        """Score in full precision, as the exported model will."""
        self.eval()
        logits = np.empty(len(tokens))
        for batch, ids, mask in batches(tokens, self.device, most_tokens):
            logits[batch] = self(ids, mask).cpu().numpy()
        return logits


def batch_tokens(device: torch.device) -> int:
    return CPU_BATCH_TOKENS if device.type == "cpu" else ACCELERATOR_BATCH_TOKENS


def batches(
    tokens: Sequence[Tokens], device: torch.device, most_tokens: int | None = None
) -> Iterator[tuple[list[int], Tensor, Tensor]]:
    """Yield batches of sequences of like length: their positions, ids and attention mask."""
    for batch in batches_by_length(tokens, most_tokens or batch_tokens(device)):
        ids, mask = padded([tokens[row] for row in batch])
        yield batch, torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device)


def open_network(recipe: Recipe) -> tuple[Network, InputTokenizer]:
    """Load the backbone, and give it a fresh head."""
    model, tokenizer = load_encoder(recipe.backbone, "backbone", classify=recipe.head == "own")
    most = most_tokens_of(model, tokenizer)
    if most < recipe.max_tokens:
        warn(f"{recipe.backbone} reads at most {most} tokens, so rows are cut to that.")
    input_tokenizer = input_tokenizer_for(tokenizer, recipe.inputs, min(most, recipe.max_tokens))
    network = Network(model, input_tokenizer.form)
    if recipe.head == "layers":
        with explaining_encoder_failure(recipe.backbone, "backbone"), torch.no_grad():
            ones = torch.ones((1, 7), dtype=torch.long)
            example = network.layer_means(ones, ones)
        network.head = LayerHead(*example.shape[1:])
        _freeze_lower_half(model)
    return network, input_tokenizer


def most_tokens_of(model: Any, tokenizer: Any) -> int:
    """Return the longest sequence that a model can read."""
    positions = getattr(model.config, "max_position_embeddings", None) or 0
    # RoBERTa and its kin count positions from after their padding token.
    unused = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", -1) + 1
    return int(min(positions - unused if positions > 0 else math.inf, tokenizer.model_max_length))


def input_tokenizer_for(tokenizer: Any, inputs: tuple[str, ...], max_tokens: int) -> InputTokenizer:
    """Find which special tokens a backbone's tokenizer puts around and between texts."""
    example = tokenizer("a", return_special_tokens_mask=True)
    ids, special = example["input_ids"], example["special_tokens_mask"]
    first, after_last = special.index(0), len(special) - special[::-1].index(0)
    separators = tokenizer.sep_token_id, tokenizer.eos_token_id
    form = InputFormat(
        inputs=inputs,
        max_tokens=max_tokens,
        opening=ids[:first],
        separator=tuple(token for token in separators if token is not None)[:1],
        closing=ids[after_last:],
    )
    return InputTokenizer(form, tokenizer.backend_tokenizer.to_str())


def _freeze_lower_half(model: Any) -> None:
    """Freeze the lower layers: training them is slow, and gains little on a small log."""
    depth = getattr(model.config, "num_hidden_layers", 0)
    lists = (part for part in model.modules() if isinstance(part, torch.nn.ModuleList))
    layers = next((part for part in lists if len(part) == depth), None)
    if layers is None:
        model.get_input_embeddings().requires_grad_(False)
    else:
        model.requires_grad_(False)
        layers[depth // 2 :].requires_grad_(True)


def embed_questions(records: Sequence[Record], encoder: str, device: torch.device) -> Vectors:
    """Return a unit vector for each question, through ONNX if the encoder has such a file."""
    try:
        find_encoder(encoder, as_onnx=True)
    except InputError:
        return _with_transformers(records, encoder, device)
    return Encoder(encoder).embed_many([record.question for record in records], "questions")


@torch.no_grad()
def _with_transformers(records: Sequence[Record], name: str, device: torch.device) -> Vectors:
    model, tokenizer = load_encoder(name, "encoder")
    model.to(device).eval()
    longest = min(MOST_TOKENS_TO_EMBED, most_tokens_of(model, tokenizer))
    tokens = input_tokenizer_for(tokenizer, ("question",), longest).tokens(records)
    vectors = np.empty((len(tokens), model.config.hidden_size), dtype=np.float32)
    with progress("Embedding questions", total=len(tokens)) as bar:
        for batch, ids, mask in batches(tokens, device):
            sums = (model(input_ids=ids, attention_mask=mask)[0] * mask.unsqueeze(-1)).sum(1)
            vectors[batch] = torch.nn.functional.normalize(sums).cpu().numpy()
            bar.update(len(batch))
    return vectors
