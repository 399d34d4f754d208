"""Renders the templates of this folder."""

import json
from pathlib import Path

import jinja2


def cpp_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(python=repr, cpp=cpp_string)
    return environment.get_template(template).render(values)
