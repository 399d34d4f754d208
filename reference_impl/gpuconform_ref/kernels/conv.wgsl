{# Reads an image as a matrix: a column is a position of the kernel, a depth is a channel and a tap. #}
{% set axes = range(reader.rank) %}
// The group's first channel, and on each axis the first tap's coordinate at four positions.
struct right_cursor_t { channel: u32, {% for axis in axes %}origin{{ axis }}: vec4<i32>, {% endfor %}}

fn right_cursor(batch: u32, outer: u32) -> right_cursor_t {
  var rest = vec4<i32>(min(outer + vec4(0u, 1u, 2u, 3u), vec4(u.columns - 1u)));
{% for axis in axes[1:] | reverse %}
  let outside{{ axis }} = rest / u.positions[{{ axis }}];
  let position{{ axis }} = rest - outside{{ axis }} * u.positions[{{ axis }}];
  rest = outside{{ axis }};
{% endfor %}
  let position0 = rest;
  return right_cursor_t(
    batch * u.channels,
{% for axis in axes %}
    position{{ axis }} * u.strides[{{ axis }}] - u.before[{{ axis }}],
{% endfor %}
  );
}

fn right_quad(cursor: right_cursor_t, depth: u32) -> Quad {
  var rest = i32(depth);
{% for axis in axes | reverse %}
  // Integer division is slow. The half keeps the product clear of whole numbers.
  let outside{{ axis }} = {{ "0" if reader.depthwise and axis == 0 else "i32((f32(rest) + 0.5) * u.per_kernel[%d])" % axis }};
  let tap{{ axis }} = rest - outside{{ axis }} * u.kernel[{{ axis }}];
  rest = outside{{ axis }};
{% endfor %}
  var at = vec4(cursor.channel + u32(rest));
  var inside = vec4(true);
{% for axis in axes %}
  // A negative coordinate wraps to a large one.
  let coordinate{{ axis }} = vec4<u32>(cursor.origin{{ axis }} + tap{{ axis }} * u.dilations[{{ axis }}]);
  inside &= coordinate{{ axis }} < vec4(u32(u.image[{{ axis }}]));
  at = at * u32(u.image[{{ axis }}]) + coordinate{{ axis }};
{% endfor %}
  at = select(vec4(0u), at, inside);
  return select(Quad(), Quad(vec4({% for lane in "xyzw" %}load_x(at.{{ lane }}), {% endfor %})), inside);
}

fn right_at(cursor: right_cursor_t, depth: u32) -> sum_t { return right_quad(cursor, depth).x; }
