"""Text files in the encodings that people save them in."""

import gzip
import json

import pytest

import knowwhen
from knowwhen import InputError

HEADER = "question,answer\n"
PLAIN_ROWS = "q,a\n" * 70_000


def read(tmp_path, content, name="a.csv", **options):
    (tmp_path / name).write_bytes(content)
    return [tuple(row.values()) for row in knowwhen.read(tmp_path / name, **options)]


@pytest.mark.parametrize(
    ("encoding", "row"),
    [
        ("cp1252", ("Wie groß ist München?", "“Sehr groß”")),
        ("cp1252", ("What does it cost?", "€ 5")),
        ("cp1250", ("Jakie jest największe miasto w Polsce?", "Na pewno nie Łódź")),
        ("cp1251", ("Какая столица России?", "Москва")),
        ("shift_jis", ("日本の首都はどこですか", "C:\\東京~です")),
        ("gbk", ("中国的首都是哪里", "北京")),
    ],
)
def test_a_legacy_encoding_is_read_and_its_first_text_is_shown(tmp_path, caplog, encoding, row):
    assert read(tmp_path, f"{HEADER}{','.join(row)}\n".encode(encoding)) == [row]
    (note,) = caplog.messages
    assert row[0][-4:] in note
    assert "`encoding`" in note


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("answer", ["Paris", "Besançon 東京"])
def test_unicode_is_read_without_a_note(tmp_path, caplog, encoding, answer):
    assert read(tmp_path, f"{HEADER}Where?,{answer}\n".encode(encoding)) == [("Where?", answer)]
    assert not caplog.messages


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_an_accent_is_read_however_late_it_comes(tmp_path, pack, encoding):
    content = f"{HEADER}{PLAIN_ROWS}q,café\n".encode(encoding)
    assert read(tmp_path, pack(content))[-1] == ("q", "café")


@pytest.mark.parametrize("text", ["\x1b[31mred\x1b[0m", "a\0b", "~{<:Ky2;S{#~}", "+AGE-"])
def test_ascii_that_resembles_another_encoding_stays_as_it_is(tmp_path, text):
    rows = read(tmp_path, f"{HEADER}q,{text}\n{PLAIN_ROWS}q,é\n".encode())
    assert (rows[0], rows[-1]) == (("q", text), ("q", "é"))


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("q,café\n".encode() + "q,café\n".encode("cp1252"), 3),
        ("q,café\n".encode("cp1252") + "q,café\n".encode(), 3),
        ("q,café\n".encode() * 50 + b"q,\xff\n", 52),
        (f"q,café\n{PLAIN_ROWS}".encode() + "q,café\n".encode("cp1252"), 70_003),
        ("q,café\nq,café".encode()[:-1], 3),
    ],
    ids=["joined", "joined the other way", "a stray byte", "a late stray byte", "cut off"],
)
def test_a_file_that_is_only_partly_utf_8_is_refused_at_its_line(tmp_path, content, line):
    with pytest.raises(InputError, match=f"line {line}: the text is not UTF-8.*`encoding`"):
        read(tmp_path, HEADER.encode() + content)


def test_a_json_document_is_decoded_like_a_table(tmp_path):
    text = json.dumps([{"question": "Where is it?", "answer": "São Paulo"}], ensure_ascii=False)
    assert read(tmp_path, text.encode("cp1252"), "a.json") == [("Where is it?", "São Paulo")]


@pytest.mark.parametrize("saved_as", ["mac_roman", "utf-8-sig", "utf-16"])
def test_the_setting_outranks_detection_but_not_a_byte_order_mark(tmp_path, caplog, saved_as):
    content = f"{HEADER}q,café\n".encode(saved_as)
    assert read(tmp_path, content, encoding="mac_roman") == [("q", "café")]
    assert not caplog.messages
