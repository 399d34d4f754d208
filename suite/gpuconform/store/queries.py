"""The questions that the dashboard asks of a store."""

from collections.abc import Mapping
from enum import StrEnum

import pyarrow as pa

from gpuconform.store.files import Row
from gpuconform.store.parts import Part, baseline_of
from gpuconform.store.reader import Reader
from gpuconform.store.sql import FAILING_STATUSES, query


class Outcome(StrEnum):
    """What a verdict means for its run, in the order in which verdicts are listed."""

    UNEXPECTED = "unexpected"
    KNOWN = "known"
    PASS = "pass"
    NOT_JUDGED = "not judged"


FAILING = "failing"
"""In a filter, for both `unexpected` and `known`."""

LISTED_FILTERS = ("op", "mode", "toggle", "status")
FILTERS = (*LISTED_FILTERS, "outcome", "case", "finding")

Filters = Mapping[str, str | None]

# A filter that is not given matches everything. Each word of `contains` has to be in some column.
_VERDICTS = """
    WITH verdicts AS (
        SELECT *, CASE
            WHEN NOT expected THEN 'unexpected'
            WHEN status IN $failing THEN 'known'
            WHEN status = 'pass' THEN 'pass'
            ELSE 'not judged'
        END AS outcome, lower(concat_ws(
            ' ', case_id, outcome, status, mode, toggle, if('gpu-' IN toggle, '(posed)', NULL),
            'step', step, 'of', trial_id, finding_id, message,
            if(status = 'pass', printf('error ÷ bound: %.2f', error_ratio), NULL)
        )) AS shown
        FROM results
        WHERE ($op IS NULL OR op = $op) AND ($mode IS NULL OR mode = $mode)
            AND ($toggle IS NULL OR toggle = $toggle) AND ($status IS NULL OR status = $status)
            AND ($case IS NULL OR case_id = $case) AND ($finding IS NULL OR finding_id = $finding)
            AND (len($words::TEXT[]) = 0 OR list_bool_and([contains(shown, word) FOR word IN $words::TEXT[]]))
            AND ($outcome IS NULL OR $outcome = outcome
                OR ($outcome = 'failing' AND outcome IN ('unexpected', 'known')))
    )
"""


def _ask(results: pa.Table, sql: str, filters: Filters, **more: object) -> pa.Table:
    parameters = {
        "failing": FAILING_STATUSES,
        "words": (filters.get("contains") or "").lower().split(),
        **{name: filters.get(name) for name in FILTERS},
    }
    return query(_VERDICTS + sql, parameters | more, results=results)


def _rows(table: pa.Table) -> list[Row]:
    return list(table.to_pylist())


def filter_values(reader: Reader, part: Part) -> dict[str, list[str]]:
    return {name: sorted(reader.verdicts(part)[name].unique().to_pylist()) for name in LISTED_FILTERS}


def grid(reader: Reader, part: Part, across: str | None, filters: Filters) -> list[Row]:
    """The `count` of each op, outcome and `heading`, which is a mode or a toggle if `across` says so."""
    sql = """
        SELECT op, CASE $across::TEXT WHEN 'mode' THEN mode WHEN 'toggle' THEN toggle END AS heading,
            outcome, count(*) AS count
        FROM verdicts GROUP BY 1, 2, 3
    """
    return _rows(_ask(reader.verdicts(part), sql, filters, across=across))


def count(reader: Reader, part: Part, filters: Filters) -> int:
    return int(_ask(reader.verdicts(part), "SELECT count(*) FROM verdicts", filters)[0][0].as_py())


def verdicts(
    reader: Reader, part: Part, filters: Filters, *, first: int = 0, limit: int | None = None
) -> pa.Table:
    """The worst first."""
    sql = """
        SELECT outcome, status, case_id, op, mode, toggle, error_ratio, finding_id, message, trial_id, step
        FROM verdicts
        ORDER BY list_position($order::TEXT[], outcome), error_ratio DESC NULLS LAST,
            case_id, toggle, trial_id, step
        LIMIT $limit OFFSET $first
    """
    return _ask(reader.verdicts(part), sql, filters, order=list(map(str, Outcome)), first=first, limit=limit)


def case_in(reader: Reader, part: Part, case_id: str) -> list[Row]:
    """The `count` of each status and outcome that one case has, with its `modes`."""
    sql = """
        SELECT status, outcome, count(*) AS count, list_sort(list(DISTINCT mode)) AS modes
        FROM verdicts GROUP BY 1, 2 ORDER BY 1, 2
    """
    return _rows(_ask(reader.verdicts_of_case(part, case_id), sql, {}))


def cpu_nodes(reader: Reader, part: Part, case_id: str) -> list[str]:
    """Each as its op and its name."""
    found = reader.scanner.results_of(part, reader.runs[part.run_id], ["cpu_nodes"], case_id=case_id)
    return list(dict.fromkeys(node for nodes in found["cpu_nodes"].to_pylist() for node in nodes or ()))


def time_by_op(reader: Reader, part: Part) -> list[Row]:
    """The slowest first. A cold step includes compiling, which any other mostly does not."""
    sql = """
        , steps AS (
            -- Cases in one graph share a step, and each has a row with all of its time.
            SELECT min(op) AS op, min(mode) AS mode, min(case_id) AS case_id, max(seconds) AS seconds
            FROM verdicts WHERE seconds > 0 GROUP BY toggle, trial_id, step
        )
        SELECT op, count(*) AS steps, sum(seconds) AS seconds,
            median(seconds) FILTER (mode = 'cold') AS cold, median(seconds) FILTER (mode <> 'cold') AS warm,
            max(seconds) AS longest, arg_max(case_id, seconds) AS longest_case
        FROM steps GROUP BY op ORDER BY seconds DESC, op
    """
    return _rows(_ask(reader.verdicts(part), sql, {}))


def traced_kernel_changes(reader: Reader, before: Part, after: Part) -> list[Row]:
    """From the latest run in which `--baseline` traced these two builds, whichever run that was."""
    for part in reversed(reader.parts):
        baseline = part.selection.affected and baseline_of(part, reader.runs[part.run_id])
        if baseline and (part.kind, baseline.edition, part.edition) == (
            after.kind,
            before.edition,
            after.edition,
        ):
            return reader.scanner.rows("kernel_changes", part.run_id, **part.origin)
    return []


def kernels_with_other_shaders(reader: Reader, before: Part, after: Part) -> dict[str, int]:
    """For each, the number of cases that both parts ran cold and in which its shaders differ."""
    sql = """
        WITH steps AS (
            SELECT *, false AS is_later FROM a SEMI JOIN b USING (case_id, trial_id, toggle)
            UNION ALL SELECT *, true FROM b SEMI JOIN a USING (case_id, trial_id, toggle)
        ), shaders AS (
            SELECT case_id, trial_id, toggle, is_later,
                unnest(kernels) AS kernel, unnest(shader_hashes) AS hash
            FROM steps
        ), one_sided AS (
            SELECT kernel, case_id FROM shaders GROUP BY case_id, trial_id, toggle, kernel, hash
            HAVING bool_and(is_later) OR NOT bool_or(is_later)
        )
        SELECT kernel, count(DISTINCT case_id) AS cases FROM one_sided GROUP BY 1 ORDER BY 2 DESC, 1
    """
    columns = ("case_id", "trial_id", "toggle", "kernels", "shader_hashes")
    a, b = (
        reader.scanner.results_of(p, reader.runs[p.run_id], columns, mode="cold") for p in (before, after)
    )
    return {row["kernel"]: row["cases"] for row in _rows(query(sql, a=a, b=b))}


def coverage(reader: Reader, part: Part) -> list[Row]:
    """Of each op that the target registers."""
    sql = "FROM coverage WHERE run_id = $run AND target = $target ORDER BY domain, op"
    return _rows(query(sql, {"run": part.run_id, "target": part.target}, coverage=reader.coverage))


def measured_parts(reader: Reader) -> list[Part]:
    """Those whose coverage was measured. The one that exercised most comes last, and of those the latest."""
    sql = "SELECT run_id, target, sum(len(exercised_types))::INT FROM coverage GROUP BY 1, 2"
    pairs = {
        (run, target): n for run, target, n in map(dict.values, _rows(query(sql, coverage=reader.coverage)))
    }
    measured = [part for part in reader.parts if (part.run_id, part.target) in pairs]
    return sorted(measured, key=lambda part: pairs[part.run_id, part.target])


def mutants(reader: Reader) -> list[Row]:
    """Of every run, the newest first and its survivors before the rest."""
    sql = "FROM mutants ORDER BY max(started_at) OVER (PARTITION BY run_id) DESC, caught, fault_class, mutant"
    return _rows(query(sql, mutants=reader.scanner.read("mutants")))
