{% set nearest = {
  "round_prefer_floor": "ceil(at - 0.5)", "round_prefer_ceil": "floor(at + 0.5)", "floor": "floor(at)", "ceil": "ceil(at)",
} %}
fn tap(line: u32, index: i32) -> x_t {
  return load_x(line + u32(clamp(index, 0, i32(u.source_length) - 1)) * u.inner);
}

fn sample_at(line: u32, at: f32) -> out_t {
{% if k.method in nearest %}
  return tap(line, i32({{ nearest[k.method] }}));
{% else %}
  let reach = {{ "2.0" if k.method == "cubic" else "1.0" }} * u.stretch;
  var total = 0.0;
  var weights = 0.0;
  for (var index = i32(floor(at - reach)); index <= i32(ceil(at + reach)); index++) {
  {% if k.exclude_outside %}
    if (index < 0 || index >= i32(u.source_length)) { continue; }
  {% endif %}
    let gap = div_f32(f32(index) - at, u.stretch);
    let weight = {{ "cubic_filter(gap, u.cubic_a)" if k.method == "cubic" else "linear_filter(gap)" }};
    // A tap without weight must not spread an infinity.
    if (weight != 0.0) {
      total += weight * tap(line, index);
      weights += weight;
    }
  }
  return select(div_f32(total, weights), 0.0, weights == 0.0);
{% endif %}
}

fn each(i: u32) {
  let line = i / (u.inner * u.length) * u.source_length * u.inner + i % u.inner;
  let p = u.positions;
  let at = opaque(div_f32(opaque((f32(i / u.inner % u.length) + p.x) * p.y), p.z)) + p.w;
{% if k.extrapolate %}
  if (at < 0.0 || at > f32(u.source_length - 1u)) {
    store_out(i, f32_to_{{ out.kind }}(u.fill));
    return;
  }
{% endif %}
  store_out(i, sample_at(line, at));
}
