{% set nearest = {
  "round_prefer_floor": "ceil(at - 0.5)", "round_prefer_ceil": "floor(at + 0.5)", "floor": "floor(at)", "ceil": "ceil(at)",
} %}
// Finding the weights is most of the work, so a thread takes the same place in four lines.
alias Four = array<out_t, 4>;

fn tap(line: u32, index: i32) -> x_t {
  return load_x(line + u32(clamp(index, 0, i32(u.source_length) - 1)) * u.inner);
}

fn sample_at(lines: vec4<u32>, at: f32) -> Four {
{% if k.extrapolate %}
  if (at < 0.0 || at > f32(u.source_length - 1u)) { return Four({% for _ in "xyzw" %}f32_to_{{ out.kind }}(u.fill), {% endfor %}); }
{% endif %}
{% if k.method in nearest %}
  return Four({% for n in "xyzw" %}tap(lines.{{ n }}, i32({{ nearest[k.method] }})), {% endfor %});
{% else %}
  let reach = {{ "2.0" if k.method == "cubic" else "1.0" }} * u.stretch;
  var total = vec4(0.0);
  var weights = 0.0;
  for (var index = i32(floor(at - reach)); index <= i32(ceil(at + reach)); index++) {
  {% if k.exclude_outside %}
    if (index < 0 || index >= i32(u.source_length)) { continue; }
  {% endif %}
    var gap = f32(index) - at;
    if (u.stretch != 1.0) { gap = div_f32(gap, u.stretch); }
    let weight = {{ "cubic_filter(gap, u.cubic_a)" if k.method == "cubic" else "linear_filter(gap)" }};
    // A tap without weight must not spread an infinity.
    if (weight != 0.0) {
      total += weight * vec4({% for n in "xyzw" %}tap(lines.{{ n }}, index), {% endfor %});
      weights += weight;
    }
  }
  return Four({% for n in "xyzw" %}select(div_f32(total.{{ n }}, weights), 0.0, weights == 0.0), {% endfor %});
{% endif %}
}

fn each(i: u32) {
  let plane = u.inner * u.length;
  let outers = 4u * (i / plane) + vec4(0u, 1u, 2u, 3u);
  let lines = min(outers, vec4(u.outer - 1u)) * u.source_length * u.inner + i % u.inner;
  let p = u.positions;
  let at = opaque(div_f32(opaque((f32(i / u.inner % u.length) + p.x) * p.y), p.z)) + p.w;
  let samples = sample_at(lines, at);
{% for n in range(4) %}
  if (outers[{{ n }}] < u.outer) { store_out(outers[{{ n }}] * plane + i % plane, samples[{{ n }}]); }
{% endfor %}
}
