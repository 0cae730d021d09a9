#!/usr/bin/env python3
"""Checks the command's tokens against a plain NumPy model in f32: `reference.py COMMAND [PROMPT...]`.

The reference shares no code with the command. It has no cache, and runs the whole text through whole matrices for
each token. It checks SmolLM2-135M, which it downloads, and a small random model with the settings that that lacks.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  # It teaches NumPy the bf16 type.
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

Array = NDArray[np.float32]

MODEL = "HuggingFaceTB/SmolLM2-135M"
PROMPTS = ["The capital of France is", "def fibonacci(n):\n", "Ein Bär, 三 cats and a 🦀 walk into"]
TOKENS = 24


class Reference:
    def __init__(self, folder: Path) -> None:
        self.config: dict[str, Any] = json.loads((folder / "config.json").read_text())
        stored = (item for file in folder.glob("*.safetensors") for item in load_file(file).items())
        self.weights = {name.removesuffix(".weight"): array.astype(np.float32) for name, array in stored}
        self.head_dim: int = self.config.get("head_dim") or (
            self.config["hidden_size"] // self.config["num_attention_heads"]
        )

    def linear(self, name: str, x: Array) -> Array:
        y: Array = x @ self.weights[name].T
        return y

    def norm(self, name: str, x: Array) -> Array:
        y: Array = (
            x / np.sqrt((x * x).mean(-1, keepdims=True) + self.config["rms_norm_eps"]) * self.weights[name]
        )
        return y

    def frequencies(self) -> Array:
        plain = 1 / self.config["rope_theta"] ** (np.arange(0, self.head_dim, 2) / self.head_dim)
        if scaling := self.config.get("rope_scaling"):
            turns = scaling["original_max_position_embeddings"] / (2 * np.pi / plain)
            band = [scaling["low_freq_factor"], scaling["high_freq_factor"]]
            plain *= np.interp(turns, band, [1 / scaling["factor"], 1])
        return np.asarray(plain, np.float32)

    def rotated(self, heads: Array) -> Array:
        """Each element of a head's first half and its partner in the second are one complex number."""
        angles = np.outer(np.arange(heads.shape[1], dtype=np.float32), self.frequencies())
        real, imaginary = np.split(heads, 2, -1)
        turned = (real + 1j * imaginary) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], -1, dtype=np.float32)

    def attention(self, name: str, x: Array) -> Array:
        q, k, v = (
            self.linear(f"{name}.{p}_proj", x).reshape(len(x), -1, self.head_dim).swapaxes(0, 1)
            for p in "qkv"
        )
        k, v = (np.repeat(heads, len(q) // len(heads), 0) for heads in (k, v))
        scores = self.rotated(q) @ self.rotated(k).swapaxes(1, 2) * self.head_dim**-0.5
        scores = np.where(np.tri(len(x), dtype=bool), scores, -np.inf)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = weights / weights.sum(-1, keepdims=True) @ v
        return self.linear(f"{name}.o_proj", mixed.swapaxes(0, 1).reshape(len(x), -1))

    def feed_forward(self, name: str, x: Array) -> Array:
        gate, up = self.linear(f"{name}.gate_proj", x), self.linear(f"{name}.up_proj", x)
        return self.linear(f"{name}.down_proj", gate * (1 + np.tanh(gate / 2)) / 2 * up)

    def next_token(self, tokens: list[int]) -> int:
        x = self.weights["model.embed_tokens"][tokens]
        for number in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{number}"
            x = x + self.attention(f"{layer}.self_attn", self.norm(f"{layer}.input_layernorm", x))
            x = x + self.feed_forward(f"{layer}.mlp", self.norm(f"{layer}.post_attention_layernorm", x))
        assert x.dtype == np.float32
        last = "model.embed_tokens" if self.config["tie_word_embeddings"] else "lm_head"
        return int(self.linear(last, self.norm("model.norm", x[-1])).argmax())

    def continuation(self, prompt: list[int]) -> list[int]:
        tokens: list[int] = []
        while (
            len(tokens) < TOKENS
            and (token := self.next_token(prompt + tokens)) != self.config["eos_token_id"]
        ):
            tokens.append(token)
        return tokens


def write_random_model(folder: Path, source: Path) -> None:
    """It has Llama 3's rotary scaling, heads of a width of their own, an untied last matrix, f16 and two shards."""
    width, hidden, heads, groups, head_dim, layers = 40, 52, 6, 2, 12, 2
    config = json.loads((source / "config.json").read_text()) | {
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": groups,
        "head_dim": head_dim,
        "num_hidden_layers": layers,
        "tie_word_embeddings": False,
        "rope_theta": 100.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 32,
        },
    }
    parts: dict[str, tuple[int, ...]] = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (heads * head_dim, width),
        "self_attn.k_proj": (groups * head_dim, width),
        "self_attn.v_proj": (groups * head_dim, width),
        "self_attn.o_proj": (width, heads * head_dim),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
    table = (config["vocab_size"], width)
    shards: dict[str, dict[str, tuple[int, ...]]] = {
        "ends.safetensors": {"model.embed_tokens": table, "model.norm": (width,), "lm_head": table},
        "layers.safetensors": {
            f"model.layers.{n}.{part}": parts[part] for n in range(layers) for part in parts
        },
    }
    random = np.random.default_rng(0)
    for file, shapes in shards.items():
        arrays = {
            f"{name}.weight": random.normal(0, 0.5, shape).astype(np.float16)
            for name, shape in shapes.items()
        }
        save_file(arrays, folder / file)
    weight_map = {f"{name}.weight": file for file, shapes in shards.items() for name in shapes}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "config.json").write_text(json.dumps(config))
    shutil.copy(source / "tokenizer.json", folder)


def check(command: str, folder: Path, prompts: list[str]) -> None:
    reference, tokenizer = Reference(folder), Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    for prompt in prompts:
        wanted = reference.continuation(list(tokenizer.encode(prompt).ids))
        arguments = [command, "--ids", f"--tokens={TOKENS}", "--", str(folder), prompt]
        given = [int(word) for word in subprocess.check_output(arguments).split()]
        if given != wanted:
            sys.exit(f"error: after {prompt!r} the command gives {given}, and the reference {wanted}")
        print(f"{len(given)} tokens agree: {prompt!r} {tokenizer.decode(given)!r}", flush=True)


def main() -> None:
    command, *prompts = sys.argv[1:]
    published = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"]))
    with tempfile.TemporaryDirectory() as folder:
        write_random_model(Path(folder), published)
        check(command, Path(folder), prompts or PROMPTS)
    check(command, published, prompts or PROMPTS)


if __name__ == "__main__":
    main()
