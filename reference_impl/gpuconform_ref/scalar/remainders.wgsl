{# fmod has the sign of the dividend, and mod that of the divisor. #}

// The mantissa and biased exponent of a finite float.
fn float_parts(x: f32) -> vec2<u32> {
  let exponent = (bitcast<u32>(x) >> 23u) & 0xffu;
  return vec2((bitcast<u32>(x) & 0x7fffffu) | select(0x800000u, 0u, exponent == 0u), max(exponent, 1u));
}

// Long division of the mantissas, which is exact. WGSL's % is a - b × trunc(a / b), which is not.
fn fmod_f32(a: f32, b: f32) -> f32 {
  if (!is_finite(a) || is_nan(b) || b == 0.0) { return nan(); }
  if (abs(a) < abs(b)) { return a; }
  let dividend = float_parts(a);
  let divisor = float_parts(b);
  var rest = dividend.x % divisor.x;
  for (var gap = i32(dividend.y) - i32(divisor.y); gap > 0; gap -= 8) {
    rest = (rest << u32(min(gap, 8))) % divisor.x;
  }
  return with_sign_of(scale_by_two(f32(rest), i32(divisor.y) - 150), a);
}

fn mod_f32(a: f32, b: f32) -> f32 {
  let rest = fmod_f32(a, b);
  return with_sign_of(select(rest, rest + b, rest != 0.0 && has_sign_bit(rest) != has_sign_bit(b)), b);
}

{% for kind, T in {"i32": "i32", "u32": "u32", "i64": "vec2<u32>", "u64": "vec2<u32>"}.items() %}
// Not %, which some drivers get wrong for negative operands.
fn fmod_{{ kind }}(a: {{ T }}, b: {{ T }}) -> {{ T }} { return sub_{{ kind }}(a, mul_{{ kind }}(div_{{ kind }}(a, b), b)); }

fn mod_{{ kind }}(a: {{ T }}, b: {{ T }}) -> {{ T }} {
  let rest = fmod_{{ kind }}(a, b);
  let opposed = less_{{ kind }}(rest, {{ T }}()) != less_{{ kind }}(b, {{ T }}());
  return select(rest, add_{{ kind }}(rest, b), opposed && {{ kind }}_to_bool(rest));
}
{% endfor %}
