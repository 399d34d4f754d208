{# 64-bit integers as two words, the low one first. #}

fn add_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  let low = a.x + b.x;
  return vec2(low, a.y + b.y + {% block carry %}u32(low < a.x){% endblock %});
}

fn sub_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x - b.x, a.y - b.y - {% block borrow %}u32(a.x < b.x){% endblock %}); }

fn mul_wide(a: u32, b: u32) -> vec2<u32> {
  let low = (a & 0xffffu) * (b & 0xffffu);
  let cross_a = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
  let cross_b = (a & 0xffffu) * (b >> 16u) + (cross_a & 0xffffu);
  return vec2(a * b, (a >> 16u) * (b >> 16u) + (cross_a >> 16u) + (cross_b >> 16u));
}

fn mul_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return mul_wide(a.x, b.x) + vec2(0u, {% block cross_terms %}a.x * b.y + a.y * b.x{% endblock %});
}

fn less_u64(a: vec2<u32>, b: vec2<u32>) -> bool { return a.y < b.y || (a.y == b.y && a.x < b.x); }

fn less_i64(a: vec2<u32>, b: vec2<u32>) -> bool { return {% block signed_order %}i32(a.y) < i32(b.y) || (a.y == b.y && a.x < b.x){% endblock %}; }

fn shift_left_u64(a: vec2<u32>, n: u32) -> vec2<u32> {
  if (n == 0u) { return a; }
  if (n < 32u) { return vec2(a.x << n, (a.y << n) | (a.x >> (32u - n))); }
  return vec2(0u, select(0u, a.x << (n - 32u), n < 64u));
}

fn shift_right_u64(a: vec2<u32>, n: u32) -> vec2<u32> {
  if (n == 0u) { return a; }
  if (n < 32u) { return vec2((a.x >> n) | (a.y << (32u - n)), a.y >> n); }
  return vec2(select(0u, a.y >> (n - 32u), n < 64u), 0u);
}

fn div_u64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  if ({% block fits_one_word %}a.y == 0u && b.y == 0u{% endblock %}) { return vec2(a.x / b.x, 0u); }
  var quotient = vec2(0u);
  var rest = a;
  for (var bit = 63; bit >= 0; bit--) {
    let fits = !less_u64(shift_right_u64(rest, u32(bit)), b);
    if (fits) { rest = sub_u64(rest, shift_left_u64(b, u32(bit))); }
    quotient = shift_left_u64(quotient, 1u) | vec2(u32(fits), 0u);
  }
  return quotient;
}

fn negate_if(a: vec2<u32>, negate: bool) -> vec2<u32> { return select(a, sub_u64(vec2(0u), a), negate); }

fn abs_i64(a: vec2<u32>) -> vec2<u32> { return negate_if(a, i32(a.y) < 0); }

fn div_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
  return negate_if(div_u64(abs_i64(a), abs_i64(b)), i32(a.y ^ b.y) < 0);
}

// Copies of the sign bit fill from the left.
fn shift_right_i64(a: vec2<u32>, n: u32) -> vec2<u32> {
  let fill = vec2(u32(i32(a.y) >> 31u));
  return shift_right_u64(a ^ fill, n) ^ fill;
}

// A negative exponent gives the quotient, rounded toward zero.
fn pow_i64(a: vec2<u32>, exponent: vec2<u32>) -> vec2<u32> {
  let one = vec2(1u, 0u);
  if (i32(exponent.y) < 0 && any(abs_i64(a) != one)) { return vec2(0u); }
  var power = one;
  var square = a;
  for (var n = abs_i64(exponent); any(n != vec2(0u)); n = shift_right_u64(n, 1u)) {
    if ((n.x & 1u) == 1u) { power = mul_u64(power, square); }
    square = mul_u64(square, square);
  }
  return power;
}

{% for name in ("add", "sub", "mul") %}
fn {{ name }}_i64(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return {{ name }}_u64(a, b); }
{% endfor %}

// The bits that do not fit in one word still decide a tie, so that there is only one rounding.
fn u64_to_f32(a: vec2<u32>) -> f32 {
  if (a.y == 0u) { return f32(a.x); }
  let excess = 32u - countLeadingZeros(a.y);
  let top = shift_right_u64(a, excess);
  return ldexp(f32(top.x | u32(any(shift_left_u64(top, excess) != a))), i32(excess));
}

fn i64_to_f32(a: vec2<u32>) -> f32 { return select(1.0, -1.0, i32(a.y) < 0) * u64_to_f32(abs_i64(a)); }

fn f32_to_i64(a: f32) -> vec2<u32> {
  let exponent = (bitcast<u32>(a) >> 23u) & 0xffu;
  let mantissa = vec2((bitcast<u32>(a) & 0x7fffffu) | 0x800000u, 0u);
  let whole = select(
    shift_right_u64(mantissa, 150u - exponent), shift_left_u64(mantissa, exponent - 150u), exponent > 150u
  );
  return negate_if(whole, a < 0.0);
}
