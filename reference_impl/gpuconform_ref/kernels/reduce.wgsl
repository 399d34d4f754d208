{% import "kernels/rows.wgsl" as rows with context %}
{% set combine = {"sum": "add", "prod": "mul"}.get(k.how, k.how) ~ "_" ~ out.kind %}
{{ rows.entry() }}
{{ rows.across_team("team_total", "out_t", combine, {"sum": "subgroupAdd", "prod": "subgroupMul"}.get(k.how)) }}

fn term(element: x_t) -> out_t {
  let value = {{ x.kind }}_to_{{ out.kind }}(element);
  return {{ {"plain": "value", "magnitude": "abs_T(value)", "square": "mul_T(value, value)"}[k.term] | replace("_T", "_" ~ out.kind) }};
}

fn step_total(i: u32) -> out_t {
{% if k.team.width == 4 %}
  let v = load4_x(i);
  let front = {{ combine }}(term(v.x), term(v.y));
  return {{ combine }}(front, {{ combine }}(term(v.z), term(v.w)));
{% else %}
  return term(load_x(i));
{% endif %}
}

fn each_row(row: u32, member: u32) {
  let first = row * u.steps;
{% if k.how in ("sum", "prod") %}
  var own = u32_to_{{ out.kind }}({{ "1u" if k.how == "prod" else "0u" }});
{% else %}
  var own = step_total(first);
{% endif %}
  for ({{ rows.own_steps() }}) {
    {% block accumulate %}
    own = {{ combine }}(own, step_total(first + at));
    {% endblock %}
  }
  let total = team_total(member, own);
  if (member == 0u) { store_out(row, total); }
}
