"""Small logs in each tool's format, and a way to read them."""

import json
import struct
import zlib
from zipfile import ZIP_DEFLATED, ZipFile

import knowwhen

SCORED_FIELDS = (
    *("question", "context", "choices", "answer", "reasoning"),
    *("signals", "samples", "token_logprobs", "answer_probability"),
)


def save(path, content):
    """Write a list as JSON Lines if the name says so, and anything else as one document."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = content if path.suffix == ".jsonl" else [content]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    return path


def read(path, **options):
    return list(knowwhen.read(path, **options))


def column(rows, name):
    return [row.get(name) for row in rows]


def scored_part(rows):
    return [{name: row.get(name) for name in SCORED_FIELDS} for row in rows]


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def completion(*texts, logprobs=(), **more):
    tokens = {"content": [{"token": "t", "logprob": own} for own in logprobs]} if logprobs else None
    choices = [
        {"message": turn("assistant", text), "logprobs": tokens, "finish_reason": "stop"}
        for text in texts
    ]
    return {"id": "c1", "object": "chat.completion", "model": "m", "choices": choices, **more}


def request(question):
    return {"model": "m", "messages": [turn("system", "Be brief."), turn("user", question)]}


def batch_request(key, question):
    return {"custom_id": key, "url": "/v1/chat/completions", "body": request(question)}


def batch_result(key, body, status=200):
    return {"custom_id": key, "response": {"status_code": status, "body": body}, "error": None}


def harness_line(doc, target, requests, responses, filtered, metrics, filter="none", number=0):
    arguments = {
        f"gen_args_{index}": {"arg_0": prompt, "arg_1": second}
        for index, (prompt, second) in enumerate(requests)
    }
    line = {"doc_id": number, "doc": doc, "target": str(target), "arguments": arguments}
    line |= {"resps": responses, "filtered_resps": filtered, "filter": filter}
    return line | {"metrics": list(metrics), **metrics}


def harness_choice(logprobs, target=0, doc=None, prompt="Q: Which is wet?\nA:", **metrics):
    requests = [(prompt, f" {text}") for text in logprobs]
    pairs = [[str(logprob), "False"] for logprob in logprobs.values()]
    doc = doc or {"question": "Which is wet?", "gold": target}
    return harness_line(doc, target, requests, [[pair] for pair in pairs], pairs, metrics)


def harness_sums():
    """Two questions under two filters, as the harness orders them."""
    written = ["Two and two make 4.", "That is 7.\n#### 7"]
    filtered = {"strict": ["[invalid]", "7"], "loose": ["4", "7"]}
    return [
        harness_line(
            {"question": question, "answer": f"Add.\n#### {total}"},
            f"Add.\n#### {total}",
            [(f"Q: 1+1?\nA: 2\n\nQ: {question}\nA:", {"until": ["Q:"]})],
            [[written[number]]],
            [answers[number]],
            {"exact_match": float(answers[number] == total)},
            name,
            number,
        )
        for name, answers in filtered.items()
        for number, (question, total) in enumerate([("2+2?", "4"), ("3+4?", "7")])
    ]


def inspect_sample(number, answer="Lima", scores=None, epoch=1, **more):
    output = {"choices": completion(answer, logprobs=[-0.5])["choices"], "completion": answer}
    given = {name: {"value": value} for name, value in (scores or {"match": "C"}).items()}
    sample = {"id": number, "epoch": epoch, "input": "Capital of Peru?", "target": "Lima"}
    return sample | {"output": output, "scores": given, **more}


def inspect_log(samples=None, status="success", **spec):
    header = {"version": 2, "status": status, "eval": {"task": "geo", "model": "m", **spec}}
    return header | ({"samples": samples} if samples else {})


def inspect_parts(samples, **spec):
    named = {f"samples/{own['id']}_epoch_{own['epoch']}.json": own for own in samples}
    return {"header.json": inspect_log(**spec), **named}


def save_zip(path, parts):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, json.dumps(content))
    return path


def save_zstd_zip(path, parts, compress):
    """Lay the zip out by hand, with two frames to a part. `zipfile` cannot before Python 3.14."""
    body = directory = b""
    for name, content in parts.items():
        plain, title = json.dumps(content).encode(), name.encode()
        packed = compress(plain[:20]) + compress(plain[20:])
        sizes = (zlib.crc32(plain), len(packed), len(plain), len(title))
        shared = struct.pack("<5H3I2H", 63, 0, 93, 0, 33, *sizes, 0)
        directory += b"PK\1\2\x3f\0" + shared + struct.pack("<10xI", len(body)) + title
        body += b"PK\3\4" + shared + title + packed
    end = struct.pack("<4x2H2I2x", len(parts), len(parts), len(directory), len(body))
    path.write_bytes(body + directory + b"PK\5\6" + end)
    return path


def helm_request(key, *completions, right="water", **more):
    options = [
        {"output": {"text": text}, "tags": ["correct"] * (text == right)}
        for text in ("water", "sand")
    ]
    instance = {"id": key, "input": {"text": "Which is wet?"}, "references": options}
    outputs = [
        {"text": text, "logprob": logprob, "tokens": [{"text": text, "logprob": logprob}]}
        for text, logprob in completions
    ]
    return {
        "instance": instance | {"split": "test"},
        "train_trial_index": 0,
        "request": {"prompt": "Examples first. Which is wet?"},
        "result": {"success": bool(outputs), "completions": outputs},
        **more,
    }


def helm_stats(key, trial=0, **means):
    stats = [{"name": {"name": name}, "mean": mean} for name, mean in means.items()]
    return {"instance_id": key, "train_trial_index": trial, "stats": stats}


def helm_run(method, requests, stats, **adapter):
    adapter = {"method": method, "model": "m", **adapter}
    spec = {"name": "quiz:topic=rain,model=m", "adapter_spec": adapter, "scenario_spec": {}}
    return {
        "scenario_state.json": {"adapter_spec": adapter, "request_states": requests},
        "per_instance_stats.json": stats,
        "run_spec.json": spec,
    }


def save_all(folder, files):
    for name, content in files.items():
        (save_zip if name.endswith(".eval") else save)(folder / name, content)
    return folder


def langfuse_trace(key="t1", input="Capital of Peru?", output="Lima", **more):
    trace = {"id": key, "timestamp": "2025-01-01", "name": "app", "bookmarked": False}
    return trace | {"input": input, "output": output, **more}


def observation(key, kind, input=None, output=None, parent=None, trace="t1", **more):
    """Keys sort as the calls began."""
    row = {"id": key, "traceId": trace, "type": kind, "startTime": f"2025-01-01T{key}"}
    return row | {"parentObservationId": parent, "input": input, "output": output, **more}


def langfuse_score(name, value, trace="t1", **more):
    score = {"id": f"{trace}-{name}-{value}", "traceId": trace, "name": name, "value": value}
    return score | {"dataType": "NUMERIC", **more}


def smith_run(key, kind, inputs=None, outputs=None, parent=None, **more):
    run = {"id": key, "trace_id": parent or key, "parent_run_id": parent, "run_type": kind}
    return run | {"start_time": f"2025-01-01T{key}", "inputs": inputs, "outputs": outputs, **more}


def smith_trace():
    feedback = {"right": {"n": 2, "avg": 1.0}, "tone": {"avg": None, "values": {"rude": 1}}}
    question, documents = {"question": "Capital of Peru?"}, [{"page_content": "Lima is."}]
    return [
        smith_run("3", "llm", request("Use this."), completion("Lima", logprobs=[-0.25]), "1"),
        smith_run("2", "retriever", {"query": "Peru"}, {"documents": documents}, "1"),
        smith_run("1", "chain", question, {"answer": "Lima"}, feedback_stats=feedback),
    ]


def promptfoo_result(output="Lima", success=True, variables=None, checks=None, **more):
    variables = variables or {"question": "Capital of Peru?", "expected": "Lima"}
    checks = checks or [{"type": "equals", "value": "{{ expected }}"}]
    return {
        "provider": {"id": "openai:m", "label": ""},
        "prompt": {"raw": "Be brief. Capital of Peru?"},
        "vars": variables,
        "testCase": {"vars": variables, "assert": checks},
        "response": {"output": output, "logProbs": [-0.5]},
        "gradingResult": {"pass": success, "reason": "Compared"},
        **{"success": success, "score": float(success), "namedScores": {}, **more},
    }


def promptfoo_file(*results):
    return {"evalId": "e", "results": {"version": 3, "results": list(results)}}
