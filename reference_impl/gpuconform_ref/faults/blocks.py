"""Replaces named blocks of a template, by Jinja's inheritance."""

import functools

import jinja2

from gpuconform_ref.runtime.render import TEMPLATES, environment_of


class Override:
    def __init__(self, template: str, **blocks: str) -> None:
        """In a block's new body, `{{ super() }}` gives the sound one."""
        self._template, self._blocks = template, blocks

    @functools.cached_property
    def templates(self) -> jinja2.BaseLoader:
        """All the templates, with a child of the overridden one in its place."""
        # Jinja would ignore a block that the parent lacks, and the mutant would be sound.
        if unknown := self._blocks.keys() - environment_of(TEMPLATES).get_template(self._template).blocks:
            raise LookupError(f"a fault overrides {sorted(unknown)}, which {self._template} does not define")
        child = f'{{% extends "sound/{self._template}" %}}' + "".join(
            f"{{% block {name} %}}{body}{{% endblock %}}" for name, body in self._blocks.items()
        )
        return jinja2.ChoiceLoader(
            [jinja2.DictLoader({self._template: child}), jinja2.PrefixLoader({"sound": TEMPLATES}), TEMPLATES]
        )
