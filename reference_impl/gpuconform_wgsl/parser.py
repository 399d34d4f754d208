"""Turns WGSL into a syntax tree, one module-scope declaration at a time."""

import dataclasses
import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from gpuconform_wgsl import syntax
from gpuconform_wgsl.errors import InvalidShader
from gpuconform_wgsl.syntax import Attributes, Block, Expression, Name, Statement
from gpuconform_wgsl.values import ABSTRACT_FLOAT, ABSTRACT_INT, SUFFIXES

_COMMENT_MARK = re.compile(r"//|/\*|\*/|\n|\Z")
_TEMPLATE_MARK = re.compile(r"(?<![\w.])[^\W\d]\w*+\s*+<(?![<=])|[!=<]=|>=?|&&|\|\||[()\[\]=;{:]")
_ONE = syntax.Literal(np.array([1], ABSTRACT_INT))


def parse(source: str) -> syntax.Module:
    declarations, lines_before = {}, {}
    for before, text in _split(_blank_comments(source)):
        try:
            declaration = _parse_declaration(text)
        except UnexpectedInput as error:
            line = before + error.line
            raise InvalidShader(
                f"line {line} is not WGSL: {source.split(chr(10))[line - 1].strip()}"
            ) from None
        if declaration:
            declarations[declaration.name], lines_before[declaration.name] = declaration, before
    return syntax.Module(declarations, lines_before)


@functools.lru_cache(maxsize=8192)
def _parse_declaration(text: str) -> Any:
    """Generated shaders have most of their declarations in common, and parsing is the slowest step."""
    return _parser().parse(_mark_template_lists(text))


@functools.cache
def _parser() -> Lark:
    return Lark.open("wgsl.lark", rel_to=__file__, parser="lalr", transformer=_Builder())


def _blank_comments(source: str) -> str:
    """Comments go and their line breaks stay. Block comments nest."""
    kept, start, depth, in_line_comment = [], 0, 0, False
    for mark in _COMMENT_MARK.finditer(source):
        in_code = not depth and not in_line_comment
        if in_code:
            kept.append(source[start : mark.start()])
        start = mark.end()
        if mark[0] == "\n":
            in_line_comment = False
        elif mark[0] == "//" and in_code:
            in_line_comment = True
        elif not in_line_comment:
            depth = max(depth + (mark[0] == "/*") - (mark[0] == "*/"), 0)
        kept.append("\n" if mark[0] == "\n" else " ")
    return "".join(kept)


def _split(source: str) -> Iterator[tuple[int, str]]:
    """Each declaration, with the number of lines before it."""
    ends, depth = [], 0
    for mark in re.finditer("[{};]", source):
        depth += (mark[0] == "{") - (mark[0] == "}")
        if not depth:
            ends.append(mark.end())
    lines = 0
    for start, end in zip([0, *ends], [*ends, len(source)], strict=True):
        lines += source.count("\n", start, end)
        if text := source[start:end].lstrip():
            yield lines - text.count("\n"), text


def _mark_template_lists(text: str) -> str:
    """The specification's template list discovery: a `<` after a name opens a list if a `>` closes it."""
    marked, depth = list(text), 0
    pending: list[tuple[int, int]] = []
    for found in _TEMPLATE_MARK.finditer(text):
        mark = found[0]
        if mark.endswith("<"):
            pending.append((found.end() - 1, depth))
        elif mark.startswith(">") and pending and pending[-1][1] == depth:
            marked[pending.pop()[0]], marked[found.start()] = "‹", "›"
        elif mark in ("(", "["):
            depth += 1
        elif mark in (")", "]", "&&", "||"):
            pending = [candidate for candidate in pending if candidate[1] < depth]
            depth -= mark in (")", "]")
        elif mark in ("=", ";", "{", ":"):
            pending, depth = [], 0
    return "".join(marked)


def _number(token: Token) -> Any:
    is_hex, is_float = token[:2].lower() == "0x", token.type == "FLOAT_LITERAL"
    # An `f` at the end of a hexadecimal number is a digit, unless an exponent comes before it.
    has_suffix = token[-1] in ("iu" if is_hex and "p" not in token.lower() else "iufh")
    digits = token[:-1] if has_suffix else str(token)
    dtype = SUFFIXES[token[-1]] if has_suffix else ABSTRACT_FLOAT if is_float else ABSTRACT_INT
    if is_float:
        return np.array([float.fromhex(digits) if is_hex else float(digits)], dtype)
    return np.array([int(digits, 16 if is_hex else 10)], dtype)


def _present(*statements: Statement | None) -> tuple[Statement, ...]:
    return tuple(statement for statement in statements if statement)


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """Builds a node for each rule of the grammar. A token is typed Any, as lark's may lack a line."""

    def nothing(self, *_: object) -> None:
        return None

    def sequence(self, *items: object) -> tuple[object, ...]:
        return items

    def attribute(self, name: Token, arguments: tuple[Expression, ...] | None) -> object:
        return str(name), arguments or ()

    def attributes(self, *pairs: tuple[str, tuple[Expression, ...]]) -> Attributes:
        return dict(pairs)

    def global_variable(self, attributes: Attributes, declaration: syntax.Declaration) -> syntax.Declaration:
        return dataclasses.replace(declaration, attributes=attributes)

    def type_alias_decl(self, name: Token, aliased: Name) -> syntax.Alias:
        return syntax.Alias(str(name), aliased)

    def struct_decl(self, name: Token, *members: syntax.Member) -> syntax.Structure:
        return syntax.Structure(str(name), members)

    def member(self, attributes: Attributes, name: Token, declared: Name) -> syntax.Member:
        return syntax.Member(attributes, str(name), declared)

    def function_decl(self, attributes: Attributes, name: Token, *rest: Any) -> syntax.Function:
        return syntax.Function(attributes, str(name), *rest)

    def return_type(self, _: Attributes, declared: Name) -> Name:
        return declared

    def compound_statement(self, _: Attributes, *statements: Statement | None) -> Block:
        return Block(0, _present(*statements))

    def variable_or_value_statement(
        self, keyword: Any, template: tuple[Name, ...] | None, name: Token, declared: Name, value: Expression
    ) -> Statement:
        words = tuple(word.name for word in template or ())
        return syntax.Declaration(keyword.line, str(keyword), words, str(name), declared, value, {})

    def assignment_statement(self, target: Expression, operator: Any, value: Expression) -> Statement:
        if isinstance(target, Name) and target.name == "_":
            return syntax.Evaluation(operator.line, value)
        return syntax.Assignment(operator.line, target, operator[:-1], value)

    def increment_statement(self, target: Expression, operator: Any) -> Statement:
        return syntax.Assignment(operator.line, target, operator[0], _ONE)

    def func_call_statement(self, call: syntax.Call) -> Statement:
        return syntax.Evaluation(call.callee.line, call)

    def return_statement(self, keyword: Any, value: Expression | None) -> Statement:
        return syntax.Return(keyword.line, value)

    def jump_statement(self, keyword: Any) -> Statement:
        return syntax.Jump(keyword.line, str(keyword))

    def if_statement(self, _: Attributes, keyword: Any, *parts: Any) -> Statement:
        return syntax.If(keyword.line, keyword.column, *parts)

    def switch_statement(
        self, _: Attributes, keyword: Any, selector: Expression, __: Attributes, *clauses: syntax.Clause
    ) -> Statement:
        return syntax.Switch(keyword.line, keyword.column, selector, clauses)

    def switch_clause(self, *parts: Any) -> syntax.Clause:
        return syntax.Clause(parts[:-1], parts[-1])

    def for_statement(
        self, _: Attributes, keyword: Any, start: Statement, test: Expression, update: Statement, body: Block
    ) -> Statement:
        loop = syntax.Loop(keyword.line, keyword.column, test, (body,), _present(update))
        return Block(0, _present(start, loop))

    def while_statement(self, _: Attributes, keyword: Any, test: Expression, body: Block) -> Statement:
        return syntax.Loop(keyword.line, keyword.column, test, (body,), ())

    def loop_statement(self, _: Attributes, keyword: Any, __: Attributes, *parts: Any) -> Statement:
        *body, continuing = parts
        return syntax.Loop(keyword.line, keyword.column, None, _present(*body), _present(continuing))

    def break_if_statement(self, keyword: Any, _: Token, test: Expression) -> Statement:
        leave = Block(0, (self.jump_statement(keyword),))
        return syntax.If(keyword.line, keyword.column, test, leave, None)

    def binary(self, left: Expression, operator: Token, right: Expression) -> Expression:
        return syntax.Binary(left, str(operator), right)

    def unary(self, operator: Token, operand: Expression) -> Expression:
        return syntax.Unary(str(operator), operand)

    def literal(self, token: Token) -> Expression:
        return syntax.Literal(np.array([token == "true"]) if token.type == "BOOL_LITERAL" else _number(token))

    def index(self, base: Expression, index: Expression) -> Expression:
        return syntax.Index(base, index)

    def component(self, base: Expression, name: Token) -> Expression:
        return syntax.Component(base, str(name))

    def call_expression(self, callee: Name, arguments: tuple[Expression, ...]) -> Expression:
        return syntax.Call(callee, arguments)

    def template_elaborated_ident(self, name: Any, template: tuple[Expression, ...] | None = None) -> Name:
        return Name(str(name), template or (), name.line)
