"""The questions that the dashboard asks of a store."""

from collections.abc import Mapping

import pyarrow as pa

from gpuconform.core.status import Status
from gpuconform.store.files import Row
from gpuconform.store.parts import Part
from gpuconform.store.reader import Reader
from gpuconform.store.sql import query

FILTERS = ("op", "mode", "toggle", "status")

# A filter that is not given matches everything.
_VERDICTS = """
    WITH verdicts AS (
        SELECT *, status IN $failing AS fails FROM results
        WHERE target = $target AND environment = $environment
            AND ($op IS NULL OR op = $op) AND ($mode IS NULL OR mode = $mode)
            AND ($toggle IS NULL OR toggle = $toggle) AND ($status IS NULL OR status = $status)
    )
"""

Filters = Mapping[str, str | None]


def _ask(reader: Reader, part: Part, sql: str, filters: Filters, **more: object) -> list[Row]:
    parameters = {
        "target": part.target,
        "environment": part.environment,
        "failing": [status.value for status in Status if status.fails],
        **{name: filters.get(name) for name in FILTERS},
    }
    return _rows(query(_VERDICTS + sql, parameters | more, results=reader.results(part.run_id)))


def _rows(table: pa.Table) -> list[Row]:
    return list(table.to_pylist())


def filter_values(reader: Reader, part: Part) -> dict[str, list[str]]:
    sql = "SELECT list_sort(coalesce(list(DISTINCT COLUMNS($names)), [])) FROM verdicts"
    [row] = _ask(reader, part, sql, {}, names=list(FILTERS))
    return dict(zip(FILTERS, row.values(), strict=True))


def grid(reader: Reader, part: Part, across: str | None, filters: Filters) -> list[Row]:
    """Counts for each op and each `heading`, which is a mode or a toggle if `across` says so."""
    sql = """
        SELECT op, CASE $across::TEXT WHEN 'mode' THEN mode WHEN 'toggle' THEN toggle END AS heading,
            count(*) AS verdicts,
            count(*) FILTER (status = 'pass') AS passes,
            count(*) FILTER (fails) AS failures,
            count(*) FILTER (NOT expected) AS unexpected
        FROM verdicts GROUP BY 1, 2
    """
    return _ask(reader, part, sql, filters, across=across)


def verdicts(reader: Reader, part: Part, filters: Filters, *, text: str, limit: int) -> list[Row]:
    """The worst first. `total` is how many there are without the limit."""
    sql = """
        SELECT *, count(*) OVER () AS total FROM verdicts WHERE contains(lower(case_id), lower($text))
        ORDER BY expected, NOT fails, status = 'pass', error_ratio DESC NULLS LAST, case_id, trial_id, step
        LIMIT $limit
    """
    return _ask(reader, part, sql, filters, text=text, limit=limit)


def time_by_op(reader: Reader, part: Part) -> list[Row]:
    """The slowest first. A cold step includes compiling, which any other mostly does not."""
    sql = """
        SELECT op, count(*) AS steps, sum(seconds) AS seconds,
            median(seconds) FILTER (mode = 'cold') AS cold, median(seconds) FILTER (mode <> 'cold') AS warm,
            max(seconds) AS longest, arg_max(case_id, seconds) AS longest_case
        FROM verdicts WHERE seconds > 0 GROUP BY op ORDER BY seconds DESC, op
    """
    return _ask(reader, part, sql, {})


def coverage(reader: Reader) -> list[Row]:
    """Each op of each target, as measured on its latest run."""
    sql = """
        SELECT run_id, target, domain, op, sum(cases)::BIGINT AS cases,
            list_sort(list_distinct(flatten(list(types)))) AS types,
            list_sort(list_distinct(flatten(list(exercised_types)))) AS exercised_types
        FROM coverage GROUP BY 1, 2, 3, 4
        QUALIFY run_id = first(run_id) OVER (
            PARTITION BY target ORDER BY list_position($runs::TEXT[], run_id) DESC NULLS LAST, run_id
        )
        ORDER BY target, domain, op
    """
    return _rows(query(sql, {"runs": list(reader.runs)}, coverage=reader.scanner.read("coverage")))


def mutants(reader: Reader) -> list[Row]:
    """Of every run, the newest first and its survivors before the rest."""
    sql = "FROM mutants ORDER BY max(started_at) OVER (PARTITION BY run_id) DESC, caught, fault_class, mutant"
    return _rows(query(sql, mutants=reader.scanner.read("mutants")))
