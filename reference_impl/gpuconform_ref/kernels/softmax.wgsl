{% import "kernels/rows.wgsl" as rows with context %}
{{ rows.entry() }}
{{ rows.across_team("team_peak", "f32", "max", "subgroupMax") }}
{{ rows.across_team("team_sum", "f32", "add_f32", "subgroupAdd") }}
{% if k.log %}
{{ rows.across_team("team_count", "f32", "add_f32", "subgroupAdd") }}
{% endif %}

// Finite, so that a masked element gives exp(-inf) and not exp(-inf + inf).
const LOWEST = -0x1.fffffep+127f;

fn logits(first: u32, at: u32, span: vec2<u32>) -> Floats {
{% if spans is defined %}
  let places = WIDTH * at{{ " + vec4(0u, 1u, 2u, 3u)" if k.team.width == 4 }};
  // Outside of the span, the difference wraps around or is too large.
  let counts = places - span.x < {{ "vec4" if k.team.width == 4 }}(max(span.x, span.y) - span.x);
  if (!any(counts)) { return Floats(-infinity()); }
  return select(Floats(-infinity()), {{ rows.load }}_x(first + at), counts);
{% else %}
  return {{ rows.load }}_x(first + at);
{% endif %}
}

fn each_row(row: u32, member: u32) {
  let span = vec2<u32>({{ "vec2(load_spans(2u * row), load_spans(2u * row + 1u))" if spans is defined }});
  let first = row * u.steps;
  // One pass finds both the peak and the sum, which is rescaled whenever the peak rises.
  var own_peak = LOWEST;
  var own_sum = 0.0;
  for ({{ rows.own_steps() }}) {
    let v = logits(first, at, span);
    let raised = max(own_peak, {{ rows.across_step("max", "v") }});
    let terms = {% block terms %}exp(v - raised){% endblock %};
    {% block accumulate %}
    own_sum = own_sum * exp(own_peak - raised) + {{ rows.across_step("add_f32", "terms") }};
    {% endblock %}
    own_peak = raised;
  }
  let peak = team_peak(member, {{ "max(own_peak, load_sink(row))" if sink is defined else "own_peak" }});
{% if k.log %}
  // The peak's own 1 would round a small rest away, so the two are summed apart.
  var own_rest = 0.0;
  var own_peaks = 0.0;
  for ({{ rows.own_steps() }}) {
    let v = logits(first, at, span);
    let peaks = step(Floats(peak), v);
    let rest = exp(v - peak) * (1.0 - peaks);
    own_peaks += {{ rows.across_step("add_f32", "peaks") }};
    own_rest += {{ rows.across_step("add_f32", "rest") }};
  }
  let rest = team_sum(member, own_rest);
  let norm = log1p(opaque(rest) + opaque(team_count(member, own_peaks) - 1.0));
{% else %}
  let total = team_sum(member, own_sum * exp(own_peak - peak)){{ " + exp(load_sink(row) - peak)" if sink is defined }};
  // The peak's own term is 1, so only a row in which nothing counts has a smaller total.
  let norm = 1.0 / {{ "max_f32(total, 1.0)" if spans is defined else "total" }};
{% endif %}
  for ({{ rows.own_steps() }}) {
    let shifted = logits(first, at, span) - peak;
    {{ rows.store }}_out(first + at, {{ "opaque_floats(shifted) - norm" if k.log else "exp(shifted) * norm" }});
  }
}
