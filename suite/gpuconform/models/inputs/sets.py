"""Gathers the sets of inputs, each with the oracle's answer, before anything runs on a target."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gpuconform.core.errors import BadInput
from gpuconform.core.verdict import Truth
from gpuconform.models import configs, media, roles
from gpuconform.models.case import InputSet
from gpuconform.models.inputs.files import read_feeds
from gpuconform.models.inputs.generator import Generator, Recipe
from gpuconform.models.inputs.work import is_heavy
from gpuconform.models.messages import plainly
from gpuconform.models.request import Request
from gpuconform.models.selection import ModelFile
from gpuconform.oracle.flat_run import MAX_TENSOR_BYTES
from gpuconform.oracle.inspector import CannotInspect, Inspector
from gpuconform_cases.case import Array, Feeds
from gpuconform_cases.folders import check_feeds

# Some models take only one extent, though they name none: an image's side, or a speech model's frames.
_COMMON_EXTENTS = (16, 224, 3000, 512, 384, 256, 128, 77)
_FLOATS = ((-0.1, 0.1), (0.1, 1.0), (0.01, 0.1), (1.1, 2.0))
# No model is meant to give so much, so its inputs are far from those that it was made for.
_BLOWN_UP = 1e8
_LIMIT = f"the limit of {MAX_TENSOR_BYTES >> 30} GiB"


def gather(request: Request, model: ModelFile, inspector: Inspector, encoded: Array | None) -> list[InputSet]:
    """`encoded` is the output of the model's encoder."""
    sets: list[InputSet] = []
    source = _sets(request, model, inspector, encoded)
    for each in source:
        sets.append(each)
        if (
            sum(x.nbytes for s in sets for x in (*s.feeds.values(), *(s.answer.outputs or [])))
            > MAX_TENSOR_BYTES
        ):
            raise BadInput(f"{len(sets)} sets of such inputs, with their outputs, pass {_LIMIT}; use fewer")
    return sets


def _sets(
    request: Request, model: ModelFile, inspector: Inspector, encoded: Array | None
) -> Iterator[InputSet]:
    if folder := model.folder:
        for n in range(folder.draws):
            yield _given(model, inspector, f"its set {n}", folder.feeds(n), folder.expected(n))
        return
    outline, config = model.outline, functools.cache(lambda: configs.read(model.file))
    generator = functools.cache(lambda: Generator(outline, request.extents, request.seed or 0, config()))
    always = {} if encoded is None else _encoder_states(model, encoded)
    text = _first_tokens(request, model, config, has_encoder=bool(always))
    if text and not any(map(media.is_image, request.inputs)):
        origin = f"the prompt's {sum(ids.size for ids in text.values())} token(s)"
        prompt = _given(model, inspector, origin, generator().feeds(0, Recipe(given=always | text)))
        yield replace(prompt, is_text=bool(configs.beside(model.file, configs.TOKENIZER)))
    for file in request.inputs:
        if media.is_image(file) and (name := roles.image_input(outline)):
            image = {name: media.pixels(file, config(), roles.declared_shapes(outline)[name])}
            yield _given(model, inspector, file, generator().feeds(0, Recipe(given=text | image)))
        else:
            yield _given(model, inspector, file, read_feeds(file, outline))
    if not request.inputs:
        yield from _generated(model, request.input_sets, generator(), inspector, Recipe(given=always))


def _encoder_states(model: ModelFile, encoded: Array) -> Feeds:
    """Empty if they do not fit, since only its name said that the encoder belongs to this decoder."""
    due = roles.declared_shapes(model.outline)[roles.ENCODER_STATES]
    fits = 0 < len(due) == encoded.ndim and all(
        isinstance(a, str) or a == b for a, b in zip(due[1:], encoded.shape[1:], strict=True)
    )
    return {roles.ENCODER_STATES: encoded[:1]} if fits else {}


def _first_tokens(
    request: Request, model: ModelFile, config: Callable[[], configs.Config], *, has_encoder: bool
) -> Feeds:
    """The prompt, or the token with which decoding starts after an encoder."""
    if (name := roles.token_input(model.outline)) is None:
        return {}
    if request.prompt is not None:
        return {name: media.Tokenizer(model.file).encode(request.prompt)}
    start = config().get("decoder_start_token_id") if has_encoder and request.generate else None
    return {name: np.array([[start]])} if isinstance(start, int) else {}


def _given(
    model: ModelFile, inspector: Inspector, origin: object, feeds: Feeds, stored: list[Array] | None = None
) -> InputSet:
    check_feeds(model.outline, feeds, model.path)
    if inspector.inferred_bytes(feeds) > MAX_TENSOR_BYTES:
        largest = max(feeds, key=lambda name: max(feeds[name].shape, default=0), default="")
        raise _too_large(model, f"shrink input {largest!r}")
    answer = inspector.answer(feeds)
    if stored is not None and answer.source != "cpu" and not answer.refused:
        answer = Truth(stored, source="folder")
    if answer.outputs is None:
        raise _no_answer(model, origin, answer)
    return InputSet(feeds, answer, stored)


def _generated(
    model: ModelFile, count: int | None, generator: Generator, inspector: Inspector, usual: Recipe
) -> Iterator[InputSet]:
    recipe, first = _first_that_runs(model, generator, inspector, usual)
    recipe, first = _finite(generator, inspector, 0, recipe, first)
    recipe, first = _affordable(generator, inspector, recipe, first)
    yield first
    shapes = [_shapes(first.feeds)]
    is_sparing = not count and first.flat is not None and is_heavy(first.flat)
    for number in range(1, count or generator.usual_count):
        feeds = generator.feeds(number, recipe)
        # A second set of the same shapes shows what a replay leaves stale. A third adds little.
        if is_sparing and shapes.count(_shapes(feeds)) > 1:
            continue
        each = _answered(inspector, feeds)
        own = recipe if each.answer.outputs is not None else replace(recipe, keeps_shape=True)
        if own is not recipe:
            each = _answered(inspector, generator.feeds(number, own))
        if each.answer.outputs is not None:
            shapes.append(_shapes(each.feeds))
            yield _finite(generator, inspector, number, own, each)[1]


def _first_that_runs(
    model: ModelFile, generator: Generator, inspector: Inspector, plain: Recipe
) -> tuple[Recipe, InputSet]:
    usual = _answered(inspector, generator.feeds(0, plain))
    if usual.answer.outputs is not None:
        return plain, usual
    tried = [_shapes(usual.feeds)]
    for recipe in (replace(plain, keeps_shape=True, extent=extent) for extent in _COMMON_EXTENTS):
        try:
            feeds = generator.feeds(0, recipe)
        except BadInput:
            continue
        if _shapes(feeds) not in tried:
            tried.append(_shapes(feeds))
            if (each := _answered(inspector, feeds)).answer.outputs is not None:
                return recipe, each
    if not usual.answer.problem:
        raise _too_large(model, generator.how_to_shrink(tried[0]))
    if guesses := generator.guesses(tried[0]):
        raise BadInput(
            f"{model.path} does not run with the extents {', '.join(guesses)}, which were guessed; "
            "give the right ones with --dim NAME=N, or use --inputs. "
            f"On the CPU: {plainly(usual.answer.problem)}"
        )
    raise _no_answer(model, "the inputs that were generated for want of --inputs", usual.answer)


def _finite(
    generator: Generator, inspector: Inspector, number: int, recipe: Recipe, drawn: InputSet
) -> tuple[Recipe, InputSet]:
    """Other ranges of floats, until the outputs are finite and moderate. Failing that, the best."""
    best = recipe, drawn
    for other in (replace(recipe, floats=floats) for floats in _FLOATS if floats != recipe.floats):
        if not _spoilt(best[1]):
            break
        each = _answered(inspector, generator.feeds(number, other))
        if each.answer.outputs is not None and _spoilt(each) < _spoilt(best[1]):
            best = other, each
    return best


def _affordable(
    generator: Generator, inspector: Inspector, recipe: Recipe, first: InputSet
) -> tuple[Recipe, InputSet]:
    """Only a run shows the size of what follows from values, such as the speech for a few tokens."""
    first = _with_flat_run(inspector, first)
    if first.flat and not is_heavy(first.flat):
        return recipe, first
    small = replace(recipe, is_small=True)
    if _shapes(feeds := generator.feeds(0, small)) == _shapes(first.feeds):
        return recipe, first
    if (each := _answered(inspector, feeds)).answer.outputs is None:
        return recipe, first
    if first.flat:
        first.flat.discard()
    return small, _with_flat_run(inspector, each)


def _with_flat_run(inspector: Inspector, each: InputSet) -> InputSet:
    try:
        return replace(each, flat=inspector.flat_run("", each.feeds))
    except CannotInspect:
        return each


def _spoilt(each: InputSet) -> int:
    """What is hugely negative does not count, since that is how models mask."""
    floats = (y for y in each.answer.outputs or [] if y.dtype.kind == "f")
    return sum(y.size - int(np.count_nonzero(y < np.float32(_BLOWN_UP))) for y in floats)


def _answered(inspector: Inspector, feeds: Feeds) -> InputSet:
    """Inputs that are too large get neither outputs nor a problem."""
    fits = inspector.inferred_bytes(feeds) <= MAX_TENSOR_BYTES
    return InputSet(feeds, inspector.answer(feeds) if fits else Truth())


def _shapes(feeds: Feeds) -> dict[str, tuple[int, ...]]:
    return {name: x.shape for name, x in feeds.items()}


def _too_large(model: ModelFile, advice: str) -> BadInput:
    return BadInput(f"{model.path} would compute more than {_LIMIT} of tensors from these inputs: {advice}")


def _no_answer(model: ModelFile, origin: object, answer: Truth) -> BadInput:
    reason = f"is invalid, or cannot take {origin}" if answer.refused else "cannot be run on the CPU"
    return BadInput(f"{model.path} {reason}: {plainly(answer.problem)}")
