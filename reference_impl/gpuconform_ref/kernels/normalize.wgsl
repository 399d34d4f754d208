{% import "kernels/rows.wgsl" as rows with context %}
{% macro repeated(name) %}{{ rows.load }}_{{ name }}(row % u.{{ name }}_rows * u.steps + at){% endmacro %}
{{ rows.entry() }}
{% if k.centred %}
{{ rows.across_team("team_sum", "f32", "add_f32", "subgroupAdd") }}
{% endif %}
{{ rows.across_team("team_squares", "f32", "add_f32", "subgroupAdd") }}

fn value_at(row: u32, at: u32) -> Floats {
  var value = {{ rows.load }}_x(row * u.steps + at);
{% if skip is defined %}
  value = opaque_floats(value + {{ repeated("skip") }});
{% endif %}
{% if skip_bias is defined %}
  value = opaque_floats(value + {{ repeated("skip_bias") }});
{% endif %}
  return value;
}

fn each_row(row: u32, member: u32) {
  let count = f32(u.steps * WIDTH);
  var squares = Floats();
{% if k.centred %}
  // Welford's update on differences from the row's first value: a large mean costs no digits.
  let pivot = value_at(row, 0u){{ ".x" if k.team.width == 4 }};
  var seen = 0.0;
  var own_mean = Floats();
  for ({{ rows.own_steps() }}) {
    let value = opaque_floats(value_at(row, at) - pivot);
    let change = value - own_mean;
    seen += 1.0;
    own_mean += change * (1.0 / seen);
    {% block accumulate_centred %}
    squares += change * (value - own_mean);
    {% endblock %}
  }
  let mean = team_sum(member, seen * {{ rows.across_step("add_f32", "own_mean") }}) / count;
  squares += seen * (own_mean - mean) * (own_mean - mean);
{% else %}
  let pivot = 0.0;
  let mean = 0.0;
  for ({{ rows.own_steps() }}) {
    let value = value_at(row, at);
    squares += {% block square %}value * value{% endblock %};
  }
{% endif %}
  let variance = team_squares(member, {{ rows.across_step("add_f32", "squares") }}) / count;
  let inverse_deviation = inverseSqrt(variance + u.epsilon);

{% if statistics is defined %}
  if (member == 0u) {
    store_statistics(row, pivot + mean);
    store_statistics(u.rows + row, inverse_deviation);
  }
{% endif %}
  for ({{ rows.own_steps() }}) {
    var value = value_at(row, at);
{% if total is defined %}
    {{ rows.store }}_total(row * u.steps + at, value);
{% endif %}
{% if k.centred %}
    value = opaque_floats(value - pivot) - mean;
{% endif %}
    value *= inverse_deviation;
{% if scale is defined %}
    value *= {{ repeated("scale") }};
{% endif %}
{% if bias is defined %}
    value += {{ repeated("bias") }};
{% endif %}
    {{ rows.store }}_y(row * u.steps + at, value);
  }
}
