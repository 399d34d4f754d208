{# Each pixel gathers the taps that land on it, so nothing is written twice. #}
{% set axes = range(k.rank) %}
fn each(i: u32) {
  var plane = i;
{% for axis in axes | reverse %}
  let padded{{ axis }} = i32(plane % u32(u.image[{{ axis }}])) + u.before[{{ axis }}];
  plane /= u32(u.image[{{ axis }}]);
{% endfor %}
  let places = u32({% for axis in axes %}u.positions[{{ axis }}]{{ " * " if not loop.last }}{% endfor %});
  let row0 = plane;
  let column0 = 0u;
  var sum = columns_t();
{% for axis in axes %}
  for (var tap{{ axis }} = 0; tap{{ axis }} < {% block taps scoped %}u.kernel[{{ axis }}]{% endblock %}; tap{{ axis }}++) {
    let origin = padded{{ axis }} - tap{{ axis }} * u.dilations[{{ axis }}];
    let position = origin / u.strides[{{ axis }}];
    if (origin < 0 || position * u.strides[{{ axis }}] != origin || position >= u.positions[{{ axis }}]) { continue; }
    let row{{ axis + 1 }} = row{{ axis }} * u32(u.kernel[{{ axis }}]) + u32(tap{{ axis }});
    let column{{ axis + 1 }} = column{{ axis }} * u32(u.positions[{{ axis }}]) + u32(position);
{% endfor %}
    sum = add_{{ columns.kind }}(sum, load_columns(row{{ k.rank }} * places + column{{ k.rank }}));
  {{ "}" * k.rank }}
  store_out(i, sum{{ " + load_bias(plane % u.channels)" if bias is defined }});
}
