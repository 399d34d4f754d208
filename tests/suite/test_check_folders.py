"""`check` on what people ship: folders of models, with their configuration files, text and images."""

import json
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

from check_helpers import check, decoder, normal, parsed, reported, saved, shared_workers  # noqa: F401
from gpuconform.cli import main
from gpuconform.models import configs, media
from gpuconform.models.inputs.generator import Generator, Recipe
from gpuconform.models.selection import select
from suite_helpers import dataset

ONE_SET = ("--input-sets", 1)
WORDS = "a b c d e f g h i j k l".split()  # noqa: SIM905


def with_tokenizer(folder):
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, unk_token="a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8-sig")


def test_a_folder_ends_with_one_table_and_a_broken_file_stops_no_other(tmp_path, capsys):
    (folder := tmp_path / "shipped" / "onnx").mkdir(parents=True)
    w, head = normal(8, 8), "(float[1, 8] x) => (float[1, 8] y)"
    onnx.save(parsed(f"{head} {{ y = MatMul(x, w) }}", w=w), folder / "model.onnx")
    half = f"{head} {{ h = Cast<to = 10>(x) p = MatMul(h, w) y = Cast<to = 1>(p) }}"
    onnx.save(parsed(half, w=(1.25 * w).astype(np.float16)), folder / "model_fp16.ONNX")
    (folder / "a|<b>.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    assert check(folder.parent, *ONE_SET, "--junitxml", tmp_path / "report.xml") == 2
    rows = [
        [cell.strip() for cell in line.split(" | ")] for line in capsys.readouterr().out.splitlines()[-3:]
    ]
    assert [(row[0], row[2], row[4]) for row in rows] == [
        ("| onnx/model.onnx", "f32", "pass"),
        ("| onnx/model_fp16.ONNX", "fp16", "pass"),
        (r"| onnx/a\|<b>.onnx", "", "not checked"),
    ]
    assert float(rows[1][-1].partition("%")[0]) == pytest.approx(25, abs=0.3)
    [suite] = ElementTree.parse(tmp_path / "report.xml").getroot()
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "0", "1"]
    assert list(dataset(tmp_path / "store", "runs").finished) == [True]


def test_a_decoder_is_fed_its_encoders_output(tmp_path, capsys):
    """The decoder's output is finite only for values as large as the encoder gives."""
    (folder := tmp_path / "pair").mkdir()
    encoder = "(float[batch, 5, 4] x) => (float[batch, 5, 4] hidden) { hidden = Add(x, big) }"
    reader = """(float[batch, encoder_length, 4] encoder_hidden_states) => (float[batch, 5, 4] logits) {
        small = Sub(encoder_hidden_states, big) logits = Sqrt(small)
    }"""
    onnx.save(parsed(encoder, big=np.float32(100)), folder / "encoder_model.onnx")
    onnx.save(parsed(reader, big=np.float32(90)), folder / "decoder_model.onnx")
    status, report = reported(capsys, folder, *ONE_SET)
    assert (status, [each["model"] for each in report["targets"]]) == (
        0,
        ["encoder_model.onnx", "decoder_model.onnx"],
    )


def test_an_encoder_whose_output_does_not_fit_feeds_no_decoder(tmp_path):
    (folder := tmp_path / "pair").mkdir()
    onnx.save(parsed("(float[n, 5] x) => (float[n, 5] y) { y = Neg(x) }"), folder / "encoder.onnx")
    reader = "(float[n, 5, 4] encoder_hidden_states) => (float[n, 5, 4] y) { y = Neg(encoder_hidden_states) }"
    saved(folder, parsed(reader))
    assert check(folder, *ONE_SET) == 0


def grouped_attention(query):
    return parsed(
        f"""(float[batch, length, width] embeds, int32[batch] seqlens_k, int32 total_seq,
            float[batch, kv, past, kv_cache_dim] past_key, float[batch, kv, past, kv_cache_dim] past_value)
        => (float[batch, length, 64] logits, float[batch, kv, total, kv_cache_dim] present_key,
            float[batch, kv, total, kv_cache_dim] present_value) {{
            packed = {query}
            logits, present_key, present_value = com.microsoft.GroupQueryAttention<
                num_heads = 2, kv_num_heads = 1
            >(                packed, "", "", past_key, past_value, seqlens_k, total_seq)
        }}""",
        w=normal(10, 128),
    )


def test_extents_come_from_the_nodes_or_else_from_the_configuration(tmp_path):
    feeds = Generator(grouped_attention("MatMul(embeds, w)"), {}, 0).feeds(1, Recipe())
    assert (feeds["embeds"].shape, feeds["past_key"].shape) == ((1, 1, 10), (1, 1, 70, 32))
    (tmp_path / "genai_config.json").write_text('{"model": {"decoder": {"head_size": 32}}}', "utf-16")
    (tmp_path / "config.json").write_text('{"width": 128, "length": 3, "head_dim": null}', "utf-8-sig")
    config = configs.read(tmp_path / "onnx" / "model.onnx")
    feeds = Generator(grouped_attention("Neg(embeds)"), {}, 0, config).feeds(2, Recipe())
    assert (feeds["embeds"].shape, feeds["past_key"].shape) == ((1, 33, 128), (1, 1, 37, 32))


def test_an_extent_that_is_still_unknown_is_named(tmp_path, capsys):
    graph = "(float[2, depth] x) => (float[2, 5] y) { y = Add(x, w) }"
    assert check(saved(tmp_path, parsed(graph, w=normal(5)))) == 2
    assert "does not run with the extents depth=16, which were guessed" in capsys.readouterr().err


def test_a_size_that_no_image_can_have_is_passed_over():
    model = parsed("(float[1, 3, height, width] x) => (float[1, 3, height, width] y) { y = Neg(x) }")
    feeds = Generator(model, {}, 0, {"size": -1, "image_size": [6, 8]}).feeds(0, Recipe())
    assert feeds["x"].shape == (1, 3, 6, 8)


def test_a_link_to_nothing_is_named_and_a_folder_is_no_model(tmp_path):
    saved(tmp_path, decoder())
    (tmp_path / "gone.onnx").symlink_to(tmp_path / "blob")
    (tmp_path / "folder.onnx").mkdir()
    assert select([tmp_path]).unreadable == {
        "gone.onnx": f"{tmp_path / 'gone.onnx'} is a link to a file that does not exist"
    }


def test_a_prompt_that_the_model_cannot_take_is_named(tmp_path, capsys):
    with_tokenizer(tmp_path)
    assert check(saved(tmp_path, decoder()), "--prompt", "a " * 301) == 2
    assert "cannot take the prompt's 301 token(s): at Gather 'places': indices" in capsys.readouterr().err


def test_a_prompt_is_decoded_into_text(tmp_path, capsys):
    with_tokenizer(tmp_path)
    status, report = reported(
        capsys, saved(tmp_path, decoder()), *ONE_SET, "--prompt", "c d", "--generate", 3
    )
    texts = report["decoding"]["texts"]
    assert (status, report["decoding"]["first_to_differ"], texts["on_target"]) == (0, None, texts["on_cpu"])
    assert [word in WORDS for word in texts["on_cpu"].split()] == [True] * 3


@pytest.mark.parametrize(
    ("config", "shape", "due", "left"),
    [
        ({"size": 8, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}, "nchw", (1, 3, 8, 8), [1, -1, -1]),
        ({"size": {"shortest_edge": 10}, "do_rescale": False}, "nchw", (1, 3, 10, 40), [255, 0, 0]),
        (
            {"size": {"shortest_edge": 10}, "crop_size": {"height": 6, "width": 6}},
            "nchw",
            (1, 3, 6, 6),
            [0, 0, 1],
        ),
        ({"size": 8, "crop_pct": 0.8}, "nchw", (1, 3, 8, 8), [0, 0, 1]),
        ({}, [1, 3, 16, 16], (1, 3, 16, 16), [1, 0, 0]),
    ],
)
def test_an_image_is_sized_and_scaled_as_its_preprocessor_says(tmp_path, config, shape, due, left):
    image = Image.new("RGBA", (80, 20), "blue")
    image.paste("red", (0, 0, 20, 20))
    image.save(tmp_path / "flag.png")
    pixels = media.pixels(tmp_path / "flag.png", config, list(shape))
    assert (pixels.shape, pixels[0, :, 0, 0].tolist()) == (due, left)


def test_an_image_is_a_set_of_inputs(tmp_path, capsys):
    path = saved(
        tmp_path, parsed("(float[n, c, height, width] x) => (float[n, c, 1, 1] y) { y = GlobalMaxPool(x) }")
    )
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"size": {"height": 4, "width": 6}}))
    Image.new("L", (30, 20), 51).save(tmp_path / "grey.JPG")
    assert check(path, "--inputs", tmp_path / "grey.JPG") == 0
    (tmp_path / "grey.JPG").write_text("no image")
    assert check(path, "--inputs", tmp_path / "grey.JPG") == 2
    assert "grey.JPG cannot be used" in capsys.readouterr().err


def test_a_folders_wrong_expected_output_is_told(tmp_path, capsys):
    (data := tmp_path / "case" / "test_data_set_0").mkdir(parents=True)
    saved(data.parent, parsed("(float[4] x) => (float[4] y) { y = Neg(x) }"))
    for role in ("input", "output"):
        onnx.save_tensor(numpy_helper.from_array(normal(4)), data / f"{role}_0.pb")
    assert check(data.parent) == 0
    assert "The folder's expected 'y' of set 0 was not used" in capsys.readouterr().out


def test_a_folders_expected_output_is_not_disputed_where_only_the_cpu_is_wrong(tmp_path, capsys):
    (data := tmp_path / "case" / "test_data_set_0").mkdir(parents=True)
    resize = 'Resize<axes = [-2, -1], keep_aspect_ratio_policy = "not_larger">(x, "", "", sizes)'
    saved(data.parent, parsed(f"(float[1, 1, 2, 2] x) => (float[] y) {{ y = {resize} }}", sizes=[4, 4]))
    for role, side in (("input", 2), ("output", 4)):
        onnx.save_tensor(numpy_helper.from_array(np.ones((1, 1, side, side), "f")), data / f"{role}_0.pb")
    assert reported(capsys, data.parent)[1]["disputed_sets"] == []


def test_expectations_accept_one_failure_of_one_model_and_no_worse(tmp_path, capsys):
    def run(name, gain, *more):
        graph = "(float[1, 6, 7, 7] x) => (float[1, 4, 5, 5] y) { [stem] y = Conv(x, w) }"
        onnx.save(parsed(graph, w=np.float32(gain) * normal(4, 6, 3, 3)), tmp_path / name)
        return reported(capsys, tmp_path / name, "--target", "ort@0.5.0", *ONE_SET, *more)

    status, report = run("one.onnx", 1)
    assert main(["expect", report["run_id"], "--store", str(tmp_path / "store")]) == 0
    (known := tmp_path / "known.toml").write_text(capsys.readouterr().out)
    status, report = run("one.onnx", 1, "--expectations", known)
    assert (status, report["status"], report["accepted"]) == (0, "mismatch", True)
    assert run("one.onnx", 10, "--expectations", known)[0] == 1
    assert run("other.onnx", 1, "--expectations", known)[0] == 1
