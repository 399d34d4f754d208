{# WGSL promises sin and cos only to 2^-11 and only within ±π, and atan to 4096 ULP. #}
{% from "scalar/macros.jinja" import polynomial %}

// x / (π/2) mod 4 with 62 fraction bits, for x from ½. Of the bits of 2/π only 96 matter: the earlier ones
// give whole turns, and the later ones fall off the end.
fn quarter_turns(x: f32) -> vec2<u32> {
  var two_over_pi = array(
    0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu
  );
  let first = (bitcast<u32>(x) >> 23u) - 120u;
  let word = first / 32u;
  let upper = vec3(two_over_pi[word], two_over_pi[word + 1u], two_over_pi[word + 2u]);
  let lower = vec3(upper.yz, two_over_pi[word + 3u]);
  let window = (upper << vec3(first % 32u)) | ((lower >> vec3(1u)) >> vec3(31u - first % 32u));
  let mantissa = (bitcast<u32>(x) & 0x7fffffu) | 0x800000u;
  return add_u64(mul_u64(vec2(mantissa, 0u), window.yx), vec2(mul_wide(mantissa, window.z).y, 0u));
}

fn sin_cos(x: f32) -> vec2<f32> {
  if (!is_finite(x)) { return vec2(nan()); }
  var r = abs(x);
  var quadrant = 0u;
  if (r < 256.0) {
    // π/2 in parts, of which the first three have so few bits that their multiples are exact.
    let turns = round(r * 0.636619772);
    quadrant = u32(turns) % 4u;
{% for part in ["0x1.921ep0", "0x1.b544p-16", "0x1.0b46p-34", "0x1.1a6264p-54"] %}
    r = opaque(r - opaque(turns * {{ part }}));
{% endfor %}
  } else {
    let turns = quarter_turns(r);
    quadrant = (turns.y + 0x20000000u) >> 30u;
    r = i64_to_f32(shift_left_u64(turns, 2u)) * (1.57079632679 * 0x1p-64);
  }
  let z = r * r;
  let s = r * {{ polynomial("z", [1, -1 / 6, 1 / 120, -1 / 5040, 1 / 362880]) }};
  let c = {{ polynomial("z", [1, -1 / 2, 1 / 24, -1 / 720, 1 / 40320, -1 / 3628800]) }};
  let turned = select(vec2(s, c), vec2(c, -s), (quadrant & 1u) == 1u);
  return select(turned, -turned, vec2((quadrant >= 2u) != has_sign_bit(x), quadrant >= 2u));
}

fn safe_sin(x: f32) -> f32 { return sin_cos(x).x; }

fn safe_cos(x: f32) -> f32 { return sin_cos(x).y; }

fn safe_tan(x: f32) -> f32 {
  let both = sin_cos(x);
  return both.x / both.y;
}

// The angle of (x, y) in the first quadrant, folded to within π/8 of 0, π/4 or π/2.
fn angle_of(x: f32, y: f32) -> f32 {
  if (is_nan(x) || is_nan(y)) { return nan(); }
  let slope = min(x, y) / max(x, y);
  let diagonal = slope > 0.414213562;
  let t = select(slope, (slope - 1.0) / (slope + 1.0), diagonal);
  let z = t * t;
  let series = t * {{ polynomial("z", [1, -1 / 3, 1 / 5, -1 / 7, 1 / 9, -1 / 11, 1 / 13, -1 / 15, 1 / 17]) }};
  let angle = series + select(0.0, 0.785398163, diagonal);
  return select(angle, 1.57079633 - angle, y > x);
}

// √(1 - x²), without its cancellation near ±1.
fn other_leg(x: f32) -> f32 { return safe_sqrt(opaque(1.0 - x) * opaque(1.0 + x)); }

fn safe_atan(x: f32) -> f32 { return with_sign_of(angle_of(1.0, abs(x)), x); }

fn safe_asin(x: f32) -> f32 { return with_sign_of(angle_of(other_leg(x), abs(x)), x); }

fn safe_acos(x: f32) -> f32 {
  let angle = angle_of(abs(x), other_leg(x));
  return select(angle, 3.14159265 - angle, x < 0.0);
}
