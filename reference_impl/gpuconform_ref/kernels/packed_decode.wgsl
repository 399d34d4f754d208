{# `decode` gives the lowest four weights of a word, less their zero point. #}
{% if k.packed_decode %}
// As a half, 0x6400 | q is exactly 1024 + q, so one unpack converts two weights.
fn decode(word: u32, zero: f32) -> vec4<f32> {
  let even = unpack2x16float((word & 0x00ff00ffu) | 0x64006400u);
  let odd = unpack2x16float(((word >> 8u) & 0x00ff00ffu) | 0x64006400u);
  return vec4(even.x, odd.x, even.y, odd.y) - zero;
}
{% else %}
fn decode(word: u32, zero: f32) -> vec4<f32> {
  let quad = (vec4(word) >> (vec4(0u, 1u, 2u, 3u) * {{ k.bits }}u)) & vec4({{ 2 ** k.bits - 1 }}u);
  return vec4<f32>(vec4<i32>(quad)) - zero;
}
{% endif %}

fn zero_point(column: u32, block: u32) -> f32 {
  let zero = {{ "load_zeros(column * u.zeros_per_column + block)" if zeros is defined else "%du" % 2 ** (k.bits - 1) }};
  return {{ "unpack2x16float(0x6400u | zero).x" if k.packed_decode else "f32(zero)" }};
}
