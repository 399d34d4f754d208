{# What the row kernels share. A kernel defines `each_row(row, member)`, in which each member of the team
   takes every TEAM-th of the row's `u.steps` steps, and joins the members' results with `across_team`. #}
{% set team = k.team %}
{% set load = "load4" if team.width == 4 else "load" %}
{% set store = "store4" if team.width == 4 else "store" %}

{% macro entry() %}
const TEAM = {{ team.size }}u;
const WIDTH = {{ team.width }}u;
alias Floats = {{ "vec4<f32>" if team.width == 4 else "f32" }};

fn opaque_floats(v: Floats) -> Floats {
  return {{ "vec4(opaque(v.x), opaque(v.y), opaque(v.z), opaque(v.w))" if team.width == 4 else "opaque(v)" }};
}

{% if team.size == 1 %}
fn each(row: u32) { each_row(row, 0u); }
{% else %}
fn each_group(row: u32, local: u32{{ ", lane: u32, lanes: u32" if team.subgroups }}) { each_row(row, local); }
{% endif %}
{% endmacro %}

{# The header of a loop over the steps that `member` takes. #}
{% macro own_steps() -%}
  var at = member; {% block in_row %}at < u.steps{% endblock %}; at += TEAM
{%- endmacro %}

{# The expression that combines the elements of one step. #}
{% macro across_step(combine, v) -%}
  {% if team.width == 4 -%}
    {{ combine }}({{ combine }}({{ v }}.x, {{ v }}.y), {{ combine }}({{ v }}.z, {{ v }}.w))
  {%- else -%}
    {{ v }}
  {%- endif %}
{%- endmacro %}

{# Defines `name(member, own)`, which gives every member the combination of all their values, always in the
   same order. Each has its own workgroup memory and may be called once, which saves a barrier. #}
{% macro across_team(name, T, combine, builtin=none) %}
{% if team.size == 1 %}
fn {{ name }}(member: u32, own: {{ T }}) -> {{ T }} { return own; }
{% elif team.subgroups %}
var<workgroup> {{ name }}_parts: array<{{ T }}, TEAM>;

// Every subgroup reads all the parts. It counts its own lanes, so it may be any set of the team's members.
fn {{ name }}(member: u32, own: {{ T }}) -> {{ T }} {
  {{ name }}_parts[member] = own;
  workgroupBarrier();
  let place = subgroupExclusiveAdd(1u);
  let present = subgroupAdd(1u);
  var total = {{ name }}_parts[place];
  for (var part = place + present; {% block in_team %}part < TEAM{% endblock %}; part += present) {
    total = {{ combine }}(total, {{ name }}_parts[part]);
  }
  return {{ builtin }}(total);
}
{% else %}
{% set side = (team.size ** 0.5) | int %}
var<workgroup> {{ name }}_parts: array<{{ T }}, TEAM>;

// The parts as a square: its columns, then its first row. That is two barriers where a tree has six or more.
fn {{ name }}(member: u32, own: {{ T }}) -> {{ T }} {
  {{ name }}_parts[member] = own;
  workgroupBarrier();
  if (member < {{ side }}u) {
    var column = own;
    for (var part = member + {{ side }}u; {% block in_column %}part < TEAM{% endblock %}; part += {{ side }}u) {
      column = {{ combine }}(column, {{ name }}_parts[part]);
    }
    {{ name }}_parts[member] = column;
  }
  workgroupBarrier();
  var total = {{ name }}_parts[0];
  for (var part = 1u; part < {{ side }}u; part++) { total = {{ combine }}(total, {{ name }}_parts[part]); }
  return total;
}
{% endif %}
{% endmacro %}
