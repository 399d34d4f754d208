"""Exports distilgpt2 with its cache, whisper-tiny, resnet18, a ViT and SmolLM2 to ONNX, for `real_models.py`.

    python benchmarks/export_models.py FOLDER NAME ...

It needs torch, transformers and onnx, which gpuconform does not: use an environment of its own. SmolLM2 needs
onnxruntime-genai and transformers 5, and distilgpt2 and whisper_tiny need transformers 4.
"""

import subprocess
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download, snapshot_download
from safetensors.torch import load_file
from torch.nn import functional

BATCH = {0: "batch_size"}


def export(module: torch.nn.Module, path: Path, inputs: dict, outputs: dict) -> None:
    """An input is its example and its dynamic axes. An output is its dynamic axes."""
    axes = {name: free for name, (_, free) in inputs.items()} | outputs
    examples = tuple(example for example, _ in inputs.values())
    names = {"input_names": list(inputs), "output_names": list(outputs)}
    torch.onnx.export(
        module.eval(), examples, path, dynamic_axes=axes, opset_version=17, dynamo=False, **names
    )


def causal(mask: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """As an addend of the scores. The way in which transformers makes it cannot be exported."""
    is_seen = (torch.arange(mask.shape[1]) <= positions[:, :, None]) & (mask[:, None] > 0)
    return torch.where(is_seen, 0.0, torch.finfo(torch.float32).min)[:, None]


class WithCache(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        name = "distilbert/distilgpt2"
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")

    def forward(self, ids, mask, positions, *pasts):
        cache = transformers.DynamicCache.from_legacy_cache(tuple(zip(pasts[::2], pasts[1::2], strict=True)))
        result = self.model(
            ids, attention_mask=causal(mask, positions), position_ids=positions, past_key_values=cache
        )
        return result.logits, *(x for layer in result.past_key_values.to_legacy_cache() for x in layer)


def distilgpt2(folder: Path) -> None:
    places = [f"{layer}.{role}" for layer in range(6) for role in ("key", "value")]
    tokens, total = BATCH | {1: "sequence_length"}, "past_sequence_length + sequence_length"
    inputs = {
        "input_ids": (torch.ones(1, 3, dtype=torch.int64), tokens),
        "attention_mask": (torch.ones(1, 5, dtype=torch.int64), BATCH | {1: total}),
        "position_ids": (torch.arange(2, 5)[None], tokens),
    }
    for place in places:
        inputs[f"past_key_values.{place}"] = torch.zeros(1, 12, 2, 64), BATCH | {2: "past_sequence_length"}
    outputs = {"logits": tokens} | {f"present.{place}": BATCH | {2: total} for place in places}
    export(WithCache(), folder / "distilgpt2.onnx", inputs, outputs)


class Part(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, run) -> None:
        super().__init__()
        self.model, self.run = model, run

    def forward(self, *inputs):
        return self.run(self.model, *inputs)


def whisper_tiny(folder: Path) -> None:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny", attn_implementation="eager")
    features = torch.zeros(1, 80, 3000), BATCH | {1: "feature_size", 2: "encoder_sequence_length"}
    encoder = Part(model.encoder, lambda encoder, x: encoder(x).last_hidden_state)
    export(encoder, folder / "whisper-tiny-encoder.onnx", {"input_features": features}, {"hidden": BATCH})

    def logits(decoder, ids, heard):
        mask = causal(torch.ones_like(ids), torch.arange(ids.shape[1])[None])
        hidden = decoder(ids, mask, encoder_hidden_states=heard, use_cache=False).last_hidden_state
        return hidden @ decoder.embed_tokens.weight.T

    tokens = BATCH | {1: "decoder_sequence_length"}
    inputs = {
        "input_ids": (torch.ones(1, 3, dtype=torch.int64), tokens),
        "encoder_hidden_states": (torch.zeros(1, 8, 384), BATCH | {1: "encoder_sequence_length / 2"}),
    }
    export(Part(model.decoder, logits), folder / "whisper-tiny-decoder.onnx", inputs, {"logits": tokens})


def resnet18(folder: Path) -> None:
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def layer(x, conv, norm, stride):
        filters = weights[f"{conv}.weight"]
        x = functional.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        parts = (weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(x, *parts)

    def classes(_, x):
        x = functional.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in (f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)):
            narrows = f"{block}.downsample.0.weight" in weights
            y = layer(x, f"{block}.conv1", f"{block}.bn1", 2 if narrows else 1).relu()
            y = layer(y, f"{block}.conv2", f"{block}.bn2", 1)
            x = (y + (layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if narrows else x)).relu()
        pooled = functional.adaptive_avg_pool2d(x, 1).flatten(1)
        return functional.linear(pooled, weights["fc.weight"], weights["fc.bias"])

    inputs = {"pixel_values": (torch.zeros(1, 3, 224, 224), BATCH)}
    export(Part(torch.nn.Identity(), classes), folder / "resnet18.onnx", inputs, {"logits": BATCH})


def vit(folder: Path) -> None:
    name = "google/vit-base-patch16-224"
    model = transformers.ViTForImageClassification.from_pretrained(name, attn_implementation="eager")
    pixels = torch.zeros(1, 3, 224, 224), BATCH | {1: "num_channels", 2: "height", 3: "width"}
    export(
        Part(model, lambda model, x: model(x).logits),
        folder / "vit.onnx",
        {"pixel_values": pixels},
        {"logits": BATCH},
    )


def smollm2(folder: Path) -> None:
    source = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct")
    options = ["-i", source, "-o", folder / "smollm2", "-c", folder / "cache", "-p", "int4", "-e", "webgpu"]
    subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *options], check=True)


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    destination.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        for write in (resnet18, distilgpt2, whisper_tiny, vit, smollm2):
            if write.__name__ in sys.argv[2:]:
                write(destination)
