{% import "kernels/rows.wgsl" as rows with context %}
struct Candidate { value: x_t, index: u32 }

{{ rows.entry() }}
{{ rows.across_team("team_best", "Candidate", "better") }}

fn beats(a: x_t, b: x_t) -> bool {
  return less_{{ x.kind }}({{ "b, a" if k.how == "max" else "a, b" }}){{ " || (is_nan(a) && !is_nan(b))" if x.is_float }};
}

fn better(a: Candidate, b: Candidate) -> Candidate {
  let wins_ties = (b.index > a.index) == bool(u.last);
  if (beats(b.value, a.value) || (wins_ties && !beats(a.value, b.value))) { return b; }
  return a;
}

fn each_row(row: u32, member: u32) {
  let first = row * u.steps;
  var own = Candidate(load_x(first), 0u);
  for ({{ rows.own_steps() }}) { own = better(own, Candidate(load_x(first + at), at)); }
  let best = team_best(member, own);
  if (member == 0u) { store_out(row, vec2(best.index, 0u)); }
}
