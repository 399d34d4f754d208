"""The URLs of the pages. A URL holds all that a view depends on."""

from urllib.parse import quote, urlencode

from gpuconform.store.parts import Part


def origin(part: Part) -> dict[str, str]:
    return {"run": part.run_id, "target": part.target, "environment": part.environment}


def url(page: str, part: Part | None = None, /, **more: str | None) -> str:
    given = {name: value for name, value in ((origin(part) if part else {}) | more).items() if value}
    return "?" + urlencode({"page": page} | given, safe="@:", quote_via=quote)


def comparison_url(before: Part, after: Part) -> str:
    return url("compare", a=before.run_id, a_target=before.target, b=after.run_id, b_target=after.target)
