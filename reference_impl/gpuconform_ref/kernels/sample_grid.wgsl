{% set taps = {"nearest": 1, "linear": 2, "cubic": 4}[k.mode] %}
// From [-1, 1] to pixels, kept within what an i32 holds.
fn unnormalized(coordinate: f32, extent: i32) -> f32 {
{% if k.align_corners %}
  let at = opaque(coordinate + 1.0) * 0.5 * f32(extent - 1);
{% else %}
  let at = (opaque(opaque(coordinate + 1.0) * f32(extent)) - 1.0) * 0.5;
{% endif %}
  return clamp(at, -1e9, 1e9);
}

// The pixel that stands for `index`. Only zero padding leaves it outside.
fn padded(index: i32, extent: i32) -> i32 {
{% if k.padding == "border" %}
  return clamp(index, 0, extent - 1);
{% elif k.padding == "reflection" and k.align_corners %}
  let period = max(2 * extent - 2, 1);
  let phase = abs(index) % period;
  return min(phase, period - phase);
{% elif k.padding == "reflection" %}
  let phase = max(index, -1 - index) % (2 * extent);
  return min(phase, 2 * extent - 1 - phase);
{% else %}
  return index;
{% endif %}
}

fn each(i: u32) {
  let plane = i / u.points;
  let point = plane / u.channels * u.points + i % u.points;
  var at = vec4(0.0);
  for (var axis = 0u; axis < {{ k.axes }}u; axis++) {
    at[axis] = unnormalized(load_grid(point * {{ k.axes }}u + axis), u.extents[axis]);
  }
{% if taps == 1 %}
  let first = vec4(round_even(at.x), round_even(at.y), round_even(at.z), round_even(at.w));
{% else %}
  let first = floor(at) - {{ taps // 2 - 1 }}.0;
{% endif %}
  var total = out_t();
  for (var corner = 0u; corner < {{ taps ** k.axes }}u; corner++) {
    var weight = 1.0;
    var inside = true;
    var pixel = 0;
{% for axis in range(k.axes) | reverse %}
    {
      let tap = first[{{ axis }}] + f32(corner / {{ taps ** axis }}u % {{ taps }}u);
      let index = padded(i32(tap), u.extents[{{ axis }}]);
      inside = inside && index >= 0 && index < u.extents[{{ axis }}];
      pixel = pixel * u.extents[{{ axis }}] + index;
  {% if taps > 1 %}
      weight *= {{ k.mode }}_filter(tap - at[{{ axis }}]{{ ", -0.75" if k.mode == "cubic" }});
  {% endif %}
    }
{% endfor %}
    if (inside) { total {{ "=" if taps == 1 else "+= weight *" }} load_x(plane * u.pixels + u32(pixel)); }
  }
  store_out(i, total);
}
