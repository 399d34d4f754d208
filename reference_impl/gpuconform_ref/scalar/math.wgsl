{# Exponentials, logarithms and powers. WGSL's own lose their relative accuracy near a zero of the function,
   and are undefined at the edges of their domains. #}
{% from "scalar/macros.jinja" import polynomial %}

fn with_sign_of(magnitude: f32, x: f32) -> f32 {
  return bitcast<f32>((bitcast<u32>(magnitude) & 0x7fffffffu) | (bitcast<u32>(x) & 0x80000000u));
}

fn has_sign_bit(x: f32) -> bool { return bitcast<i32>(x) < 0; }

// WGSL's round takes ties to even, but lavapipe's takes them away from zero in vectors wider than the CPU's.
fn round_even(x: f32) -> f32 {
  let nearest = round(x);
  return select(nearest, with_sign_of(2.0 * round(0.5 * x), x), abs(nearest - x) == 0.5);
}

// x × 2^n for |n| up to 252, in two steps because 2^n itself may not be a float.
fn scale_by_two(x: f32, n: i32) -> f32 {
  return opaque(x * bitcast<f32>((127 + n / 2) << 23u)) * bitcast<f32>((127 + n - n / 2) << 23u);
}

// One Newton step on the exact residual, so that the root of a square is exact.
fn safe_sqrt(x: f32) -> f32 {
  if (x < 0.0 || is_nan(x)) { return nan(); }
  if (x == 0.0 || is_inf(x)) { return x; }
  let root = sqrt(x);
  let refined = root + opaque(0.5 * residual_of(x, root, root) / root);
  return select(root, refined, is_finite(refined) && x > 1e-30);
}

// ln 2 is split so that its multiples are exact, and the builtin sees only a small argument.
fn safe_exp(x: f32) -> f32 {
  let bounded = clamp(x, -110.0, 89.0);
  let n = round(bounded * 1.44269504);
  let rest = opaque(bounded - n * 0.693359375) + n * 2.12194440e-4;
  return select(select(scale_by_two(exp(rest), i32(n)), infinity(), x > 88.7228317), x, is_nan(x));
}

fn expm1(x: f32) -> f32 {
  let series = x * {{ polynomial("x", [1, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720, 1 / 5040, 1 / 40320]) }};
  return select(safe_exp(x) - 1.0, series, abs(x) < 0.5);
}

// log(1 + x) as 2 atanh(x / (2 + x)), for 1 + x between √½ and √2.
fn log1p_series(x: f32) -> f32 {
  let s = x / (2.0 + x);
  let z = s * s;
  return s * {{ polynomial("z", [2, 2 / 3, 2 / 5, 2 / 7, 2 / 9]) }};
}

fn safe_log(x: f32) -> f32 {
  if (x < 0.0 || is_nan(x)) { return nan(); }
  if (x == 0.0) { return float_from_bits(0xff800000u); }
  if (is_inf(x)) { return x; }
  // Counted from the bits of √½, so that the mantissa straddles 1.
  let exponent = (bitcast<i32>(x) - 0x3f3504f3) >> 23u;
  let mantissa = bitcast<f32>(bitcast<i32>(x) - (exponent << 23u));
  return f32(exponent) * 0.693147181 + log1p_series(opaque(mantissa - 1.0));
}

fn log1p(x: f32) -> f32 { return select(safe_log(1.0 + x), log1p_series(x), x > -0.29 && x < 0.41); }

// A small whole exponent multiplies out, so that a representable power is exact.
fn positive_pow(x: f32, y: f32) -> f32 {
  if (y == 0.5) { return safe_sqrt(x); }
  if (y != trunc(y) || abs(y) > 32.0) { return safe_exp(y * safe_log(x)); }
  var power = 1.0;
  var square = x;
  for (var n = u32(abs(y)); n > 0u; n >>= 1u) {
    if ((n & 1u) == 1u) { power *= square; }
    square *= square;
  }
  return select(power, div_f32(1.0, power), y < 0.0);
}

// As C's pow.
fn safe_pow(x: f32, y: f32) -> f32 {
  if (equal_f32(y, 0.0) || equal_f32(x, 1.0) || (equal_f32(x, -1.0) && is_inf(y))) { return 1.0; }
  let whole = y == trunc(y);
  if (is_nan(x) || is_nan(y) || (x < 0.0 && is_finite(x) && !whole)) { return nan(); }
  let odd = whole && 0.5 * y != trunc(0.5 * y);
  return with_sign_of(positive_pow(abs(x), y), select(1.0, x, odd));
}

fn safe_tanh(x: f32) -> f32 {
  let grown = expm1(2.0 * min(abs(x), 10.0));
  let magnitude = select(1.0 - 2.0 / (grown + 2.0), grown / (grown + 2.0), grown < 2.0);
  return select(with_sign_of(magnitude, x), x, is_nan(x));
}

// e^|x| / 2, which is finite a little further than e^|x|.
fn half_exp(x: f32) -> f32 {
  let root = safe_exp(0.5 * abs(x));
  return opaque(0.5 * root) * root;
}

fn safe_sinh(x: f32) -> f32 {
  let grown = expm1(abs(x));
  return with_sign_of(select(half_exp(x), 0.5 * (grown + grown / (grown + 1.0)), abs(x) < 10.0), x);
}

fn safe_cosh(x: f32) -> f32 { return half_exp(x) + 0.5 * safe_exp(-abs(x)); }

// Past 4096, x² + 1 rounds to x².
fn safe_asinh(x: f32) -> f32 {
  let a = abs(x);
  let near = log1p(a + a * a / (1.0 + sqrt(a * a + 1.0)));
  return with_sign_of(select(safe_log(a) + 0.693147181, near, less_f32(a, 4096.0)), x);
}

fn safe_acosh(x: f32) -> f32 {
  if (x < 1.0) { return nan(); }
  let above = opaque(x - 1.0);
  let near = log1p(above + sqrt(above * (above + 2.0)));
  return select(safe_log(x) + 0.693147181, near, less_f32(x, 4096.0));
}

fn safe_atanh(x: f32) -> f32 { return 0.5 * (log1p(x) - log1p(-x)); }

// The Taylor series, for |x| below 0.75.
fn erf_series(x: f32) -> f32 {
  let z = x * x;
  return 1.12837917 * x * {{ polynomial("z", [1, -1 / 3, 1 / 10, -1 / 42, 1 / 216, -1 / 1320, 1 / 9360, -1 / 75600]) }};
}

// For x from 0.75. The polynomial interpolates erfc(x) e^(x²) / t at Chebyshev points up to x = 10.5.
fn erfc_tail(x: f32) -> f32 {
  let bounded = min(x, 10.5);
  let t = 1.0 / (1.0 + 0.5 * bounded);
  let scaled = {{ polynomial("t", [0.282108764, 0.281811673, 0.249017894, 0.16894608, 0.0880664926, 0.0395402768, -0.189830661, 0.0806825944]) }};
  return select(t * scaled * safe_exp(-bounded * bounded), x, is_nan(x));
}

fn erf(x: f32) -> f32 { return select(with_sign_of(1.0 - erfc_tail(abs(x)), x), erf_series(x), abs(x) < 0.75); }

fn sigmoid(x: f32) -> f32 {
  let decay = safe_exp(-abs(x));
  return select(1.0, decay, x < 0.0) / (1.0 + decay);
}

fn softplus(x: f32) -> f32 { return max_f32(x, 0.0) + log1p(safe_exp(-abs(x))); }

// Through erfc, since 1 + erf cancels for negative x.
fn gelu(x: f32) -> f32 {
  let z = x * 0.707106781;
  let tail = 0.5 * erfc_tail(abs(z));
  return x * opaque(select(select(1.0 - tail, tail, x < 0.0), 0.5 + 0.5 * erf_series(z), abs(z) < 0.75));
}

// (1 + tanh z) / 2 is sigmoid(2z), which does not cancel.
fn gelu_tanh(x: f32) -> f32 {
  let bounded = clamp(x, -20.0, 20.0);
  return x * sigmoid(1.59576912 * bounded * (1.0 + 0.044715 * bounded * bounded));
}
