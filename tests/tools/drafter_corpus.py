"""Prompts made from Python's standard library, and a model's replies. Part of train_drafter.py."""

import ast
import json
import random
import re
import subprocess
import sysconfig
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

PARALLEL = 16
REQUESTS = [
    "Write a Python function `{name}`: {summary}",
    "Write a Python function with a docstring and an example. {summary}",
    "Implement this in Python:\n\n{header}",
    "Write a Python class with a method `{name}`. {summary}",
    "Write unit tests in Python for this function:\n\n{header}",
    "Explain in plain words what this means: {summary}",
]


def documented_functions(module: Path) -> list[dict[str, str]]:
    found = []
    for node in ast.walk(ast.parse(module.read_bytes())):
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            summary = " ".join((ast.get_docstring(node) or "").split("\n\n")[0].split())
            header = f'def {node.name}({ast.unparse(node.args)}):\n    """{summary}"""'
            if len(summary) > 25 and len(header) < 160:
                found.append({"name": node.name, "summary": summary, "header": header})
    return found


def make_prompts(tokenizer: Any, held_out: bool) -> list[list[int]]:
    """Every tenth module is held out. One prompt in seven is bare code, and the others are chat."""
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    chosen = [module for i, module in enumerate(modules) if (i % 10 == 0) == held_out]
    functions = [function for module in chosen for function in documented_functions(module)]
    random.Random(1).shuffle(functions)
    prompts = []
    for i, function in enumerate(functions):
        kind, text = i % (len(REQUESTS) + 1), function["header"]
        if kind < len(REQUESTS):
            chat = [{"role": "user", "content": REQUESTS[kind].format(**function)}]
            text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        prompts.append(tokenizer.encode(text))
    return prompts


def complete(url: str, prompt: list[int], length: int) -> str:
    body = json.dumps({"prompt": prompt, "max_tokens": length, "temperature": 0}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return str(json.load(response)["choices"][0]["text"])


def greedy_replies(bough: Path, model: Path, prompts: list[list[int]], length: int) -> list[str]:
    """Bough writes them, being several times faster than PyTorch. They only serve for training."""
    command = f"serve --port 0 --quant q8_0 -t 1 -c 512 -np {PARALLEL} -m".split()
    with (
        subprocess.Popen([bough, *command, model], stderr=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor(PARALLEL + 1) as pool,
    ):
        assert server.stderr
        try:
            ready = next(line for line in server.stderr if "ready at" in line)
            url = re.findall(r"http://[\d.:]+", ready)[0] + "/v1/completions"
            pool.submit(server.stderr.read)  # or its log would fill the pipe
            return list(pool.map(lambda prompt: complete(url, prompt, length), prompts))
        finally:
            server.terminate()
