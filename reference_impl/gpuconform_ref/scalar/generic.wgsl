{# One name for each operation on each kind, as WGSL has no overloading: add_i64, less_f32, u32_to_f32. #}
{% set types = {"f32": "f32", "i32": "i32", "u32": "u32", "i64": "vec2<u32>", "u64": "vec2<u32>", "bool": "bool"} %}

{% for T in ("f32", "i32", "u32") %}
fn add_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a + b; }
fn sub_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a - b; }
fn mul_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a * b; }
{% endfor %}

{% for T in ("i32", "u32") %}
fn div_{{ T }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return a / b; }
fn less_{{ T }}(a: {{ T }}, b: {{ T }}) -> bool { return a < b; }
{% endfor %}

fn less_bool(a: bool, b: bool) -> bool { return !a && b; }
fn less_f32(a: f32, b: f32) -> bool { return a < b && !is_nan(a) && !is_nan(b); }
fn equal_f32(a: f32, b: f32) -> bool { return a == b && !is_nan(a) && !is_nan(b); }
fn min_f32(a: f32, b: f32) -> f32 { return select(a, b, is_nan(b) || less_f32(b, a)); }
fn max_f32(a: f32, b: f32) -> f32 { return select(a, b, is_nan(b) || less_f32(a, b)); }

{% for kind, T in types.items() if kind != "f32" %}
fn equal_{{ kind }}(a: {{ T }}, b: {{ T }}) -> bool { return {{ "all(a == b)" if "64" in kind else "a == b" }}; }
fn min_{{ kind }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return select(a, b, less_{{ kind }}(b, a)); }
fn max_{{ kind }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return select(a, b, less_{{ kind }}(a, b)); }
{% endfor %}

fn abs_f32(a: f32) -> f32 { return abs(a); }
fn abs_i32(a: i32) -> i32 { return abs(a); }
fn abs_u32(a: u32) -> u32 { return a; }
fn abs_u64(a: vec2<u32>) -> vec2<u32> { return a; }

{% for source, S in types.items() %}
{% for result, R in types.items() if (source, result) not in (("i64", "f32"), ("u64", "f32"), ("f32", "i64")) %}
fn {{ source }}_to_{{ result }}(a: {{ S }}) -> {{ R }} {
  {% if S == R %}
  return a;
  {% elif result == "bool" %}
  return !equal_{{ source }}(a, {{ S }}());
  {% elif "64" in source %}
  return {{ R }}(a.x);
  {% elif "64" in result and source == "f32" %}
  return f32_to_i64(a);
  {% elif "64" in result %}
  return vec2(u32(a), {{ "u32(a >> 31u)" if source == "i32" else "0u" }});
  {% else %}
  return {{ R }}(a);
  {% endif %}
}
{% endfor %}
{% endfor %}
