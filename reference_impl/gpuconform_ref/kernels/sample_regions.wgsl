{# Pairs are (x, y). #}
// The four weighted pixels around a point, which is worth nothing once it is a pixel beyond the edge.
fn corners(plane: u32, point: vec2<f32>) -> vec4<f32> {
  let size = u.shape.wz;
  if (any(point < vec2(-1.0)) || any(point > vec2<f32>(size))) { return vec4(0.0); }
  let at = clamp(point, vec2(0.0), vec2<f32>(size - 1));
  var weighted = vec4(0.0);
  for (var corner = 0; corner < 4; corner++) {
    let tap = floor(at) + vec2<f32>(vec2(corner % 2, corner / 2));
    let pixel = min(vec2<i32>(tap), size - 1);
    let value = load_x(plane * u32(size.x * size.y) + u32(pixel.y * size.x + pixel.x));
    weighted[corner] = linear_filter(tap.x - at.x) * linear_filter(tap.y - at.y) * value;
  }
  return weighted;
}

fn each(i: u32) {
  let bins = vec2<u32>(u.bins.xy);
  let channels = u32(u.shape.y);
  let box = i / (bins.x * bins.y * channels);
  let plane = {{ images.kind }}_to_u32(load_images(box)) * channels + i / (bins.x * bins.y) % channels;
  let bounds = load4_boxes(box) * u.scale{{ " - 0.5" if k.half_pixel }};
  let size = {{ "bounds.zw - bounds.xy" if k.half_pixel else "max(bounds.zw - bounds.xy, vec2(1.0))" }};
  let bin = vec2(div_f32(size.x, f32(bins.x)), div_f32(size.y, f32(bins.y)));
  let start = bounds.xy + bin * vec2<f32>(vec2(i % bins.x, i / bins.x % bins.y));
  let samples = select(max(ceil(bin), vec2(0.0)), vec2(f32(u.samples)), u.samples > 0u);
  let count = u32(samples.x) * u32(samples.y);
  var pooled = 0.0;
  for (var n = 0u; {% block in_samples %}n < count{% endblock %}; n++) {
    let place = vec2<f32>(vec2(n % u32(samples.x), n / u32(samples.x)));
    let weighted = corners(plane, start + (place + 0.5) * bin / samples);
{% if k.mode == "max" %}
    // ONNX takes the largest weighted pixel, not the largest interpolated value.
    let largest = max(max(weighted.x, weighted.y), max(weighted.z, weighted.w));
    pooled = select(max(pooled, largest), largest, n == 0u);
{% else %}
    pooled += dot(weighted, vec4(1.0)) / f32(count);
{% endif %}
  }
  store_out(i, pooled);
}
