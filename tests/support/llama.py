"""A small real model, on llama.cpp's server."""

import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

from support import conda
from support.servers import free_port
from support.shared import BUILD_ENV, SHARED, once
from support.world import eventually

# Taken before any test cleans the environment: they say how this machine reaches its mirrors.
_ENV = BUILD_ENV | conda.ENV
_ENV |= {
    name: value for name, value in os.environ.items() if re.match("HF_HUB_|PIP_|REQUESTS_CA", name)
}


def _model_file():
    folder = SHARED / "small-model"
    file, python = folder / "model.gguf", folder / "bin/python"
    with once(folder.name):
        if not file.exists():
            packages = ("gguf", "huggingface_hub", "safetensors")
            for argv in (
                [sys.executable, "-m", "venv", folder],
                [python, "-m", "pip", "install", "--quiet", *packages],
                [python, Path(__file__).with_name("make_gguf.py"), folder],
            ):
                subprocess.run(argv, env=_ENV, check=True)
    return file


class Llama:
    def __init__(self, log):
        server, port = conda.install("llama.cpp=*=cpu*") / "bin/llama-server", free_port()
        self.url = f"http://127.0.0.1:{port}"
        argv = [server, "--model", _model_file(), "--alias", "small", "--port", str(port)]
        argv += [
            "--metrics",
            "--ctx-size",
            "8192",
            "--parallel",
            "1",
            "--predict",
            "24",
            "--temp",
            "0",
        ]
        with log.open("w") as file:
            self._process = subprocess.Popen(argv, env={}, stdout=file, stderr=file)
        eventually(lambda: "listening on" in log.read_text() and self._is_ready(), 120)

    def _get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.url + path) as reply:
            return reply.read().decode()

    def _is_ready(self):
        try:
            return self._get("/health")
        except OSError:
            return False

    @property
    def metrics(self):
        found = re.findall(r"(?m)^llamacpp:(\w+) (\S+)$", self._get("/metrics"))
        return {name: float(value) for name, value in found}

    def close(self):
        self._process.kill()
        self._process.wait()
