"""These tests run the real default encoder, which they download once."""

import shutil

import numpy as np
import onnx
import pytest
from helpers import confidences, labels, record
from onnx import helper, numpy_helper
from sklearn.metrics import roc_auc_score
from transformers import AutoModel, AutoTokenizer

import knowwhen
from knowwhen.evidence.extraction import Extractor
from knowwhen.evidence.source import SourceSettings
from knowwhen.methods.stacked.settings import ModelNames
from knowwhen.models.onnx import DEFAULT_ENCODER, DEFAULT_ENTAILMENT, ENCODER_NAMES
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.entailment import Entailment
from knowwhen.models.onnx.small_model import find_encoder


@pytest.fixture(scope="module")
def encoder():
    return Encoder(DEFAULT_ENCODER)


@pytest.fixture
def local_copy(tmp_path):
    files, folder = find_encoder(DEFAULT_ENCODER), tmp_path / "encoder"
    folder.mkdir()
    (folder / "model.onnx").symlink_to(files.model)
    shutil.copy(files.tokenizer, folder)
    return folder


def test_like_meanings_lie_close(encoder):
    doctor, physician, volcano, nothing = encoder.embed(
        ["a doctor", "a physician", "a volcano", ""]
    )
    assert doctor @ physician > 0.8 > 0.4 > doctor @ volcano
    assert np.linalg.norm(doctor) == pytest.approx(1, abs=1e-5)
    assert not nothing.any()


def test_padding_does_not_change_a_vector(encoder):
    together = encoder.embed(["a much longer text " * 20, "short", "short"])
    assert together[1:] == pytest.approx(encoder.embed(["short"]).repeat(2, axis=0), abs=1e-5)


def test_no_long_text_pushes_the_answer_out(encoder):
    filler = "Let us think about this at length. " * 800
    rows = [
        record(question=filler, reasoning=filler, answer=answer)
        for answer in ("Paris", f"{filler} So it is Paris.", f"{filler} So it is a volcano.")
    ]
    evidence = Extractor.fit(rows * 4, SourceSettings(encoder=DEFAULT_ENCODER))[1]
    short, long, other = evidence.vectors["answer"][:3]
    assert short == pytest.approx(encoder.embed(["Paris"])[0], abs=1e-5)
    assert long @ short > other @ short + 0.1


def test_meaning_carries_over_to_words_never_seen(encoder):
    animals = "dog cat horse cow sheep goat pig lion tiger bear wolf fox deer rabbit monkey zebra "
    animals += "camel mouse otter giraffe elephant donkey leopard squirrel"
    tools = "hammer wrench saw drill pliers chisel screwdriver axe shovel rake clamp crowbar knife "
    tools += "ladder spanner lathe trowel mallet scissors grinder sander hacksaw vise stapler"
    pairs = zip(animals.split(), tools.split(), strict=True)
    rows = [
        {"question": f"Describe a {word}.", "answer": f"A {word}.", "correct": word == pair[0]}
        for pair in pairs
        for word in pair
    ]
    confidence = confidences(knowwhen.fit(rows[:32]), rows[32:])
    assert roc_auc_score(labels(rows[32:]), confidence) > 0.9


def test_a_moved_encoder_is_found_again_and_a_changed_one_refused(local_copy, train, new, tmp_path):
    calibrator = knowwhen.fit(train[:60], encoder=local_copy)
    calibrator.save(tmp_path / "saved")
    moved = local_copy.rename(tmp_path / "moved")
    with pytest.raises(knowwhen.InputError, match="is not a folder"):
        knowwhen.load(tmp_path / "saved")
    for place in (moved, DEFAULT_ENCODER):
        loaded = knowwhen.load(tmp_path / "saved", encoder=place)
        assert (confidences(loaded, new[:20]) == confidences(calibrator, new[:20])).all()
    tokenizer = moved / "tokenizer.json"
    tokenizer.chmod(0o600)
    tokenizer.write_text(tokenizer.read_text().replace('"lowercase": true', '"lowercase": false'))
    with pytest.raises(knowwhen.InputError, match="differ from those"):
        knowwhen.load(tmp_path / "saved", encoder=moved)


def test_a_broken_encoder_folder_is_explained(local_copy):
    (local_copy / "model.onnx").unlink()
    with pytest.raises(knowwhen.InputError, match="is not an encoder"):
        Encoder(str(local_copy))
    (local_copy / "model.onnx").write_text("cut off")
    with pytest.raises(knowwhen.InputError, match="does not run"):
        Encoder(str(local_copy))


def test_only_new_texts_reach_the_model_and_memory_is_bounded(monkeypatch):
    monkeypatch.setattr("knowwhen.models.onnx.encoder.CACHED_TEXTS", 2)
    encoder, seen = Encoder(DEFAULT_ENCODER), []
    run = encoder.run
    monkeypatch.setattr(encoder, "run", lambda tokens: seen.extend(tokens) or run(tokens))
    first = encoder.embed(["one", "two"])
    assert (encoder.embed(["two", "three"])[0] == first[1]).all()
    assert len(seen) == 3
    assert encoder.embed(["one"])[0] == pytest.approx(first[0], abs=1e-5)
    assert len(seen) == 4


def test_int8_is_near_the_default_and_no_row_depends_on_another(encoder, train, tmp_path):
    texts, name = ["a doctor", "the volcano " * 30], f"{DEFAULT_ENCODER}:int8"
    together = Encoder(name).embed(texts)
    assert (together[0] == Encoder(name).embed(texts[:1])[0]).all()
    assert 0.97 < together[0] @ encoder.embed(texts)[0] < 0.9999
    knowwhen.fit(train[:40], encoder=name).save(tmp_path / "fast")
    assert name in knowwhen.load(tmp_path / "fast", encoder=DEFAULT_ENCODER).summary()


def test_a_quality_picks_the_models_that_the_user_has_not(train):
    assert "with no encoder" in knowwhen.fit(train[:40], quality="fast").summary()
    best = ModelNames.of("best", "auto", None)
    assert ("mpnet" in best.encoder, best.entailment) == (True, DEFAULT_ENTAILMENT)
    named = ModelNames.of("best", DEFAULT_ENCODER, "none")
    assert (named.encoder, named.entailment) == (DEFAULT_ENCODER, None)


def test_a_short_name_takes_int8_too(monkeypatch):
    monkeypatch.setitem(ENCODER_NAMES, "multilingual", DEFAULT_ENCODER)
    assert find_encoder("multilingual:int8") == find_encoder(f"{DEFAULT_ENCODER}:int8")


def test_an_encoder_without_onnx_is_converted_once_and_agrees_with_pytorch(tiny_bert, monkeypatch):
    texts = ["one two", "three four five six"]
    converted = Encoder(str(tiny_bert)).embed(texts)
    model, tokenizer = (
        AutoModel.from_pretrained(tiny_bert),
        AutoTokenizer.from_pretrained(tiny_bert),
    )
    for text, vector in zip(texts, converted, strict=True):
        states = model(**tokenizer(text, return_tensors="pt"))[0][0].detach().numpy().sum(axis=0)
        assert vector == pytest.approx(states / np.linalg.norm(states), abs=1e-4)
    monkeypatch.delattr("knowwhen.models.torch.conversion.convert")
    assert (Encoder(str(tiny_bert)).embed(texts) == converted).all()


@pytest.mark.usefixtures("shared_conversions")
def test_entailment_tells_what_follows_where_the_words_are_the_same(tmp_path):
    def rows(names):
        return [
            {"context": f"{winner} beat {loser}. {loser} lost."}
            | {"answer": f"{said} lost.", "correct": said == loser}
            for one, other in zip(names.split()[::2], names.split()[1::2], strict=True)
            for winner, loser in ((one, other), (other, one))
            for said in (one, other)
        ]

    names = "Ann Bob Carl Dora Emma Fred Gina Hugo Iris Jack Kate Liam Mona Nick Olga Paul"
    log = [row | {"question": f"Who lost game {n}?"} for n, row in enumerate(rows(names))]
    knowwhen.fit(log, encoder=None, entailment=DEFAULT_ENTAILMENT).save(tmp_path / "saved")
    fresh = [row | {"question": "Who lost game 5?"} for row in rows("Rosa Sam Tina Victor")]
    loaded = knowwhen.load(tmp_path / "saved")
    assert DEFAULT_ENTAILMENT in loaded.summary()
    assert roc_auc_score(labels(fresh), confidences(loaded, fresh)) > 0.9


def test_entailment_needs_a_model_for_it_and_rows_that_have_a_use_for_it(train):
    with pytest.raises(knowwhen.InputError, match="has no label for entailment"):
        Entailment(DEFAULT_ENCODER)
    with pytest.raises(knowwhen.InputError, match=r"entailment.? needs rows with"):
        knowwhen.fit(train[:40], encoder=None, entailment=DEFAULT_ENTAILMENT)
    with pytest.raises(knowwhen.InputError, match="no quality named 'superb'"):
        knowwhen.fit(train[:40], quality="superb")


@pytest.mark.parametrize(
    ("name", "config", "usage"),
    [
        ("bge-small", None, ("cls", "")),
        ("e5-small-v2", None, ("mean", "query: ")),
        ("other", '{"pooling_mode_lasttoken": true}', ("lasttoken", "")),
    ],
)
def test_a_new_fit_uses_an_encoder_as_meant_and_an_old_one_as_before(
    encoder, local_copy, name, config, usage
):
    folder = local_copy.rename(local_copy.with_name(name))
    if config:
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling" / "config.json").write_text(config)
    new, texts = Encoder(str(folder)), ["a doctor", "a much longer text than that"]
    assert (new.identity.pooling, new.identity.prefix) == usage
    ids = new.tokenizer.encode(usage[1] + texts[0]).ids
    states = new.outputs([ids])[0][0]
    pooled = {"cls": states[0], "lasttoken": states[-1], "mean": states.mean(0)}[usage[0]]
    assert new.embed(texts)[0] == pytest.approx(pooled / np.linalg.norm(pooled), abs=1e-5)
    old = Encoder.same_as(encoder.identity, moved_to=folder)
    assert old.embed(texts) == pytest.approx(encoder.embed(texts), abs=1e-6)


def test_positions_are_fed_and_weights_in_another_file_are_hashed(local_copy):
    (local_copy / "model.onnx").unlink()
    table = numpy_helper.from_array(np.eye(300, 8, dtype=np.float32), "table")
    names = ("input_ids", "position_ids")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "position_ids"], ["states"])],
        "places",
        [helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["b", "t"]) for name in names],
        [helper.make_tensor_value_info("states", onnx.TensorProto.FLOAT, ["b", "t", 8])],
        [table],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, local_copy / "model.onnx", save_as_external_data=True, location="w.bin")
    fitted_with = Encoder(str(local_copy))
    assert fitted_with.embed(["a doctor"])[0] == pytest.approx([0.5] * 4 + [0] * 4)
    (local_copy / "w.bin").write_bytes(bytes(300 * 8 * 4))
    with pytest.raises(knowwhen.InputError, match="differ from those"):
        Encoder.same_as(fitted_with.identity)
