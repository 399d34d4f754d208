"""The pieces of WGSL from which the provider puts its shaders together. They stand in its library as text."""

import functools
import re
from pathlib import Path

from gpuconform.targets.target import ShaderText

_STRING = re.compile(rb"(?<=\0)[\t\n -~\x80-\xff]{10,}(?=\0)")
_SIGN_OF_WGSL = re.compile(
    r"\b(?:let|var|fn|const|alias) \w+ ?[:=(]|\bvar<|\buniforms\.\w|\bworkgroupBarrier|\bsubgroup[A-Z]\w+[(<]"
    r"|_(?:value|element|indices)_t\b|\b(?:local|global|workgroup)_idx\b|\bvec[234]<|[\]\w)];\n|\) \{\n"
)
# Dawn, which is in the same library, has whole shaders of its own, and writes other languages.
_SIGN_OF_OTHER_TEXT = re.compile(
    r"@binding\(\d|@vertex|@fragment|[Tt]exture|\w::\w|\.(?:cc|h|cpp)\b|%[sud]|^\s*#|\bgl_|\btint_"
    r"|\b(?:uint|float|half|void|typename|template|constant)[234]? \w|Indirect|\bparams\.",
    re.M,
)


@functools.cache
def in_library(library: Path) -> list[ShaderText]:
    strings = (
        (found.start(), found[0].decode("latin-1")) for found in _STRING.finditer(library.read_bytes())
    )
    return [
        ShaderText(offset, text.encode("latin-1").decode(errors="replace"))
        for offset, text in strings
        if _SIGN_OF_WGSL.search(text) and not _SIGN_OF_OTHER_TEXT.search(text)
    ]
