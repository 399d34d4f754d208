{% import "kernels/rows.wgsl" as rows with context %}
{{ rows.entry() }}
{{ rows.across_team("team_peak", "f32", "max", "subgroupMax") }}
{{ rows.across_team("team_sum", "f32", "add_f32", "subgroupAdd") }}
{% if k.log %}
{{ rows.across_team("team_count", "f32", "add_f32", "subgroupAdd") }}
{% endif %}

// Finite, so that a masked element gives exp(-inf) and not exp(-inf + inf).
const LOWEST = -0x1.fffffep+127f;

fn each_row(row: u32, member: u32) {
  let first = row * u.steps;
  // One pass finds both the peak and the sum, which is rescaled whenever the peak rises.
  var own_peak = LOWEST;
  var own_sum = 0.0;
  for ({{ rows.own_steps() }}) {
    let v = {{ rows.load }}_x(first + at);
    let raised = max(own_peak, {{ rows.across_step("max", "v") }});
    let terms = {% block terms %}exp(v - raised){% endblock %};
    {% block accumulate %}
    own_sum = own_sum * exp(own_peak - raised) + {{ rows.across_step("add_f32", "terms") }};
    {% endblock %}
    own_peak = raised;
  }
  let peak = team_peak(member, own_peak);
{% if k.log %}
  // The peak's own 1 would round a small rest away, so the two are summed apart.
  var own_rest = 0.0;
  var own_peaks = 0.0;
  for ({{ rows.own_steps() }}) {
    let v = {{ rows.load }}_x(first + at);
    let peaks = step(Floats(peak), v);
    let rest = exp(v - peak) * (1.0 - peaks);
    own_peaks += {{ rows.across_step("add_f32", "peaks") }};
    own_rest += {{ rows.across_step("add_f32", "rest") }};
  }
  let rest = team_sum(member, own_rest);
  let norm = log1p(opaque(rest) + opaque(team_count(member, own_peaks) - 1.0));
{% else %}
  let norm = 1.0 / team_sum(member, own_sum * exp(own_peak - peak));
{% endif %}
  for ({{ rows.own_steps() }}) {
    let shifted = {{ rows.load }}_x(first + at) - peak;
    {{ rows.store }}_out(first + at, {{ "opaque_floats(shifted) - norm" if k.log else "exp(shifted) * norm" }});
  }
}
