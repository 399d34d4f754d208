{% set axes = range(k.rank) %}
fn each(i: u32) {
  let place = i % u.places;
  let tap = i / u.places % u.taps;
  let plane = i / u.places / u.taps;
  let shared_tap = plane / u.group_channels * u.taps + tap;
  // The whole and the fractional part stay apart, so that a far position costs no precision.
  var low = vec4(0);
  var fraction = vec4(0.0);
  var rest = vec2(i32(place), i32(tap));
{% for axis in axes | reverse %}
  {
    let extents = vec2(u.positions[{{ axis }}], u.kernel[{{ axis }}]);
    let at = rest % extents;
    rest /= extents;
    let offset = load_offsets((shared_tap * {{ k.rank }}u + {{ axis }}u) * u.places + place);
    let whole = i32(clamp(floor(offset), -1e9, 1e9));
    low[{{ axis }}] = at.x * u.strides[{{ axis }}] + at.y * u.dilations[{{ axis }}] - u.before[{{ axis }}] + whole;
    fraction[{{ axis }}] = offset - floor(offset);
  }
{% endfor %}
  var sum = 0.0;
  for (var corner = 0u; corner < {{ 2 ** k.rank }}u; corner++) {
    let high = (vec4(corner) & vec4(1u, 2u, 4u, 8u)) != vec4(0u);
    let pixel = vec4<u32>(low + vec4<i32>(high));
    let weights = select(1.0 - fraction, fraction, high);
    var at = plane;
{% for axis in axes %}
    if (pixel[{{ axis }}] >= u32(u.image[{{ axis }}])) { continue; }
    at = at * u32(u.image[{{ axis }}]) + pixel[{{ axis }}];
{% endfor %}
    sum += weights.x * weights.y * weights.z * weights.w * load_x(at);
  }
  store_out(i, sum{{ " * load_mask(shared_tap * u.places + place)" if mask is defined }});
}
