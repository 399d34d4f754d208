{% import "kernels/rows.wgsl" as rows with context %}
{{ rows.entry() }}
{{ rows.across_team("team_peak", "f32", "max", "subgroupMax") }}
{{ rows.across_team("team_sum", "f32", "add_f32", "subgroupAdd") }}

// Finite, so that a masked element gives exp(-inf) and not exp(-inf + inf).
const LOWEST = -0x1.fffffep+127f;

fn each_row(row: u32, member: u32) {
  let first = row * u.steps;
  // One pass finds both the peak and the sum, which is rescaled whenever the peak rises.
  var own_peak = LOWEST;
  var own_sum = 0.0;
  for (var at = member; at < u.steps; at += TEAM) {
    let v = {{ rows.load }}_x(first + at);
    let raised = max(own_peak, {{ rows.across_step("max", "v") }});
    let terms = exp(v - raised);
    own_sum = own_sum * exp(own_peak - raised) + {{ rows.across_step("add_f32", "terms") }};
    own_peak = raised;
  }
  let peak = team_peak(member, own_peak);
  let sum = team_sum(member, own_sum * exp(own_peak - peak));

  let norm = {{ "log(sum)" if k.log else "1.0 / sum" }};
  for (var at = member; at < u.steps; at += TEAM) {
    let shifted = {{ rows.load }}_x(first + at) - peak;
    {{ rows.store }}_out(first + at, {{ "opaque_floats(shifted) - norm" if k.log else "exp(shifted) * norm" }});
  }
}
