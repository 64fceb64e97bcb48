"""Real architectures at a size that trains in a moment, and rows that they can learn from."""

import numpy as np

from knowwhen.methods.apricot import DEFAULT_BACKBONE

TINY = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
SUBJECTS = ["river", "planet", "poem", "battle", "metal", "opera", "island", "virus"]
FILLERS = ["old", "new", "red", "big", "small", "famous", "first", "last", "lost", "second"]


def save_tiny_bert(folder):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_BACKBONE)
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(**TINY)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_tiny_masked(kind, folder):
    import torch
    import transformers as hf

    name = {"bert": "google-bert/bert-base-cased", "roberta": "FacebookAI/roberta-base"}[kind]
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    config = hf.AutoConfig.for_model(kind, **TINY, vocab_size=len(tokenizer), initializer_range=0.3)
    torch.manual_seed(0)
    hf.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_tiny_deberta_v3(folder, texts):
    """Laid out as the real one is: its attention settings, and a bare SentencePiece tokenizer."""
    import sentencepiece
    import transformers

    config = transformers.DebertaV2Config(
        **TINY,
        vocab_size=200,
        relative_attention=True,
        position_buckets=256,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        pos_att_type="p2c|c2p",
        position_biased_input=False,
        type_vocab_size=0,
        pooler_hidden_size=TINY["hidden_size"],
    )
    transformers.DebertaV2Model(config).save_pretrained(folder)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_prefix=str(folder / "spm"),
        vocab_size=100,
        hard_vocab_limit=False,
        minloglevel=2,
        **{f"{role}_id": number for number, role in enumerate(("pad", "bos", "eos", "unk"))},
        pad_piece="[PAD]",
        bos_piece="[CLS]",
        eos_piece="[SEP]",
        unk_piece="[UNK]",
    )
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')
    return folder


def learnable_rows(size, seed):
    """An answer that says "surely" is right nine times in ten, and any other one time in ten."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(size):
        is_sure = rng.random() < 0.5
        fillers = " ".join(rng.choice(FILLERS, rng.integers(1, 4)))
        rows.append(
            {
                "question": f"Which {fillers} {rng.choice(SUBJECTS)} is number {seed}-{number}?",
                "answer": f"{'surely' if is_sure else 'roughly'} {rng.choice(FILLERS)}",
                "correct": bool(is_sure == (rng.random() < 0.9)),
            }
        )
    return rows


def save_tiny_writer(kind, folder):
    """Random weights, wide enough that scores differ, and each family's real tokenizer."""
    import torch
    import transformers as hf

    name = {
        "t5": "google/flan-t5-small",
        "bart": "facebook/bart-large-cnn",
        "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
    }.get(kind, "openai-community/gpt2")
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    shared = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}
    sides = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    bart = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sides.items()}
    configs = {
        "t5": (
            hf.T5Config,
            {
                "d_model": 16,
                "d_kv": 8,
                "d_ff": 16,
                "num_layers": 1,
                "num_heads": 2,
                "decoder_start_token_id": 0,
            },
        ),
        "bart": (
            hf.BartConfig,
            dict(d_model=16, init_std=0.3, max_position_embeddings=128, **bart),
        ),
        "gpt2": (
            hf.GPT2Config,
            {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 128, "initializer_range": 0.3},
        ),
        "llama": (hf.LlamaConfig, dict(**TINY, initializer_range=0.3)),
        "mamba": (
            hf.MambaConfig,
            {"hidden_size": 16, "num_hidden_layers": 1, "initializer_range": 0.3},
        ),
    }
    config = configs[kind][0](**shared, **configs[kind][1])
    torch.manual_seed(0)
    auto = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    auto.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
