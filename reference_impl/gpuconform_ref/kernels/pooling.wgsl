{% set axes = range(k.rank) %}
fn each(i: u32) {
  // Peel the window's position off the index, which leaves the plane: its batch and channel.
  var plane = i32(i);
  var corner = vec4(0);
{% for axis in axes | reverse %}
  corner[{{ axis }}] = plane % u.positions[{{ axis }}];
  plane /= u.positions[{{ axis }}];
{% endfor %}
  corner = corner * u.strides - u.before;

  var result = x_t();
  var count = 0;
  var chosen = vec4(0);
  var at = vec4(0);
{% for axis in axes %}
  for (var tap{{ axis }} = 0; tap{{ axis }} < {% block taps scoped %}u.kernel[{{ axis }}]{% endblock %}; tap{{ axis }}++) {
    at[{{ axis }}] = corner[{{ axis }}] + tap{{ axis }} * u.dilations[{{ axis }}];
{% endfor %}
{% if k.how == "mean" %}
    count += i32(within(at, u.counted_from, u.counted_to));
{% endif %}
    if (within(at, vec4(0), u.image)) {
      var source = plane;
{% for axis in axes %}
      source = source * u.image[{{ axis }}] + at[{{ axis }}];
{% endfor %}
      let value = load_x(u32(source));
{% if k.how == "mean" %}
      {% block accumulate_mean %}
      result += value;
      {% endblock %}
{% elif k.how == "norm" %}
      result += safe_pow(abs(value), u.p);
{% else %}
      if (count == 0 || less_{{ x.kind }}(result, value){{ " || (is_nan(value) && !is_nan(result))" if x.is_float }}) {
        result = value;
        chosen = at;
      }
      count++;
{% endif %}
    }
  {{ "}" * k.rank }}

{% if k.how == "mean" %}
  result = div_f32(result, f32(count));
{% elif k.how == "norm" %}
  result = safe_pow(result, 1.0 / u.p);
{% endif %}
  store_out(i, result);
{% if indices is defined %}
  let index = plane{% for axis in axes %} * u.image[{{ axis }}]{% endfor %} + dot(chosen, u.index_strides);
  store_indices(i, i32_to_i64(index));
{% endif %}
}

fn within(at: vec4<i32>, low: vec4<i32>, high: vec4<i32>) -> bool {
  return all((at >= low).{{ "xyzw"[:k.rank] }}) && all((at < high).{{ "xyzw"[:k.rank] }});
}
