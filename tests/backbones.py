"""Real architectures at a size that trains in a moment, and rows that they can learn from."""

import numpy as np

from knowwhen.calibrators.apricot import DEFAULT_BACKBONE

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
