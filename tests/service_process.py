"""A real `knowwhen serve` process."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx2
import openai
from helpers import command
from prometheus_client.parser import text_string_to_metric_families


@dataclass
class Running:
    process: subprocess.Popen
    url: str
    http: httpx2.Client
    errors: object

    def sdk(self, key="the client's key"):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0, timeout=60)

    def score(self, records, **fields):
        response = self.http.post("/v1/score", json={"records": records, **fields})
        assert response.status_code == 200, response.text
        return response.json()["results"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        named = (sample for sample in samples if sample.name == f"knowwhen_{name}")
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())

    def said(self):
        return os.pread(self.errors.fileno(), 10**6, 0).decode()


@contextmanager
def service(folder, *flags, key=None, **environment):
    environment |= {"KNOWWHEN_API_KEY": key} if key else {}
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command("serve", folder, "--port", 0, *flags),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | environment,
        )
        try:
            url = process.stdout.readline().strip().rpartition(" ")[2]
            headers = {"authorization": f"Bearer {key}"} if key else {}
            with httpx2.Client(base_url=url, headers=headers, timeout=60) as http:
                running = Running(process, url, http, errors)
                assert url, running.said()
                yield running
                assert "Traceback" not in running.said(), running.said()
        finally:
            process.kill()
            process.communicate()


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
