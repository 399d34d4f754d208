{# `decode` gives the lowest four weights of a word, less their zero point. #}
{% if k.packed_decode %}
{% set shifts = range(0, 4 * k.bits, k.bits) %}
// Each weight stays in its place, under the exponent at which that place counts ones. That needs no conversion.
fn decode(word: u32, zero: f32) -> vec4<f32> {
  let words = vec4({% for shift in shifts %}word >> {{ shift // 16 * 16 }}u, {% endfor %});
  let masks = vec4({% for shift in shifts %}{{ 2 ** k.bits - 1 }}u << {{ shift % 16 }}u, {% endfor %});
  let powers = vec4<f32>({% for shift in shifts %}{{ 2 ** (23 - shift % 16) }}, {% endfor %});
  // An instruction has room for one constant, so masking and merging are only one if the other is hidden.
  let exponents = bitcast<vec4<u32>>(powers) + u32(u.launch.w);
  return bitcast<vec4<f32>>((words & masks) | exponents) - (powers + zero);
}
{% else %}
fn decode(word: u32, zero: f32) -> vec4<f32> {
  let quad = (vec4(word) >> (vec4(0u, 1u, 2u, 3u) * {{ k.bits }}u)) & vec4({{ 2 ** k.bits - 1 }}u);
  return vec4<f32>(vec4<i32>(quad)) - zero;
}
{% endif %}

fn zero_point(column: u32, block: u32) -> f32 {
  return f32({{ "load_zeros(column * u.zeros_per_column + block)" if zeros is defined else "%du" % 2 ** (k.bits - 1) }});
}
