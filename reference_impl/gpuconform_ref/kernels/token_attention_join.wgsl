{# Joins what token_attention.wgsl leaves into one softmax. A row is one step of a head, in all the parts. #}
{% import "kernels/rows.wgsl" as rows with context %}
{{ rows.entry() }}
{{ rows.across_team("team_peak", "f32", "max", "subgroupMax") }}
{{ rows.across_team("team_total", "f32", "add_f32", "subgroupAdd") }}
{{ rows.across_team("team_sum", "Floats", "add_floats", "subgroupAdd") }}

fn add_floats(a: Floats, b: Floats) -> Floats { return a + b; }

// A part's peak logit, and the sum of its weights.
fn statistics(part: u32, head: u32) -> vec2<f32> {
  let at = (part * u.all_heads + head) * u.pitch + u.head_steps;
  return {{ "load4_parts(at).xy" if k.team.width == 4 else "vec2(load_parts(at), load_parts(at + 1u))" }};
}

fn each_row(row: u32, member: u32) {
  let head = row / u.head_steps;
  // The sink is one more key, whose value is zero.
  var peak = {{ "load_sink(head)" if sink is defined else "-0x1.fffffep+127f" }};
  var total = {{ "f32(member == 0u)" if sink is defined else "0.0" }};
  var sum = Floats();
  for ({{ rows.own_steps() }}) {
    let own = statistics(at, head);
    let raised = max(peak, own.x);
    let shares = exp(vec2(peak, own.x) - raised);
    total = shares.x * total + shares.y * own.y;
    sum = shares.x * sum + shares.y * {{ rows.load }}_parts((at * u.all_heads + head) * u.pitch + row % u.head_steps);
    peak = raised;
  }
  let share = exp(peak - team_peak(member, peak));
  // The peak's own weight is 1, so only a token that sees no key has a smaller total.
  let result = team_sum(member, share * sum) / max_f32(team_total(member, share * total), 1.0);
  if (member == 0u) { {{ rows.store }}_out(row, result); }
}
