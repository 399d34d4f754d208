{# Floats by their bits, since WGSL lets a compiler assume that NaN and infinity never occur. #}

fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }

fn is_inf(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) == 0x7f800000u; }

fn is_finite(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) < 0x7f800000u; }

// Through a parameter, because a constant expression may not be NaN or infinite.
fn float_from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }

fn infinity() -> f32 { return float_from_bits(0x7f800000u); }

fn nan() -> f32 { return float_from_bits(0x7fc00000u); }

// Drops the low bits, to nearest and ties to even.
fn shift_rounding(bits: u32, dropped: u32) -> u32 {
  return (bits + (1u << (dropped - 1u)) - 1u + ((bits >> dropped) & 1u)) >> dropped;
}

// pack2x16float may round either way and flush subnormals.
fn f16_bits(x: f32) -> u32 {
  let sign_bit = (bitcast<u32>(x) >> 16u) & 0x8000u;
  let magnitude = bitcast<u32>(x) & 0x7fffffffu;
  if (magnitude > 0x7f800000u) { return sign_bit | 0x7e00u; }
  if (magnitude >= 0x38800000u) { return sign_bit | min(shift_rounding(magnitude - 0x38000000u, 13u), 0x7c00u); }
  let dropped = min(126u - (magnitude >> 23u), 25u);
  return sign_bit | shift_rounding((magnitude & 0x7fffffu) | 0x800000u, dropped);
}

fn bf16_bits(x: f32) -> u32 { return select(shift_rounding(bitcast<u32>(x), 16u), 0x7fc0u, is_nan(x)); }

// For a schema that rounds an intermediate value to the type of its tensors.
fn rounded_to_f32(x: f32) -> f32 { return opaque(x); }

fn rounded_to_f16(x: f32) -> f32 { return unpack2x16float(f16_bits(x)).x; }

fn rounded_to_bf16(x: f32) -> f32 { return bitcast<f32>(bf16_bits(x) << 16u); }

// a - q × b, where the two nearly cancel. The halves are split by their bits, so that their products are
// exact with or without a fused multiply-add.
fn residual_of(a: f32, q: f32, b: f32) -> f32 {
  let q_high = bitcast<f32>(bitcast<u32>(q) & 0xfffff000u);
  let b_high = bitcast<f32>(bitcast<u32>(b) & 0xfffff000u);
  let q_low = opaque(q - q_high);
  let b_low = opaque(b - b_high);
  var residual = opaque(a - q_high * b_high);
  residual = opaque(residual - q_high * b_low);
  residual = opaque(residual - q_low * b_high);
  return opaque(residual - q_low * b_low);
}

// WGSL's quotient may be 2.5 ULP off, which shows under Ceil or Cast. One step on the exact residual
// makes it exact wherever the true quotient is representable.
fn div_f32(dividend: f32, divisor: f32) -> f32 {
  // A GPU multiplies by the reciprocal, which it flushes to zero for the largest divisors.
  let scale = select(1.0, 0.25, abs(divisor) > 0x1p126);
  let a = opaque(dividend * scale);
  let b = opaque(divisor * scale);
  let q = a / b;
  let refined = q + opaque(residual_of(a, q, b) / b);
  return select(q, refined, is_finite(refined) && abs(a) > 1e-30 && abs(q) > 1e-30);
}

// The value itself, but the compiler cannot know that, and so cannot reassociate across it.
fn opaque(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) | u32(u.launch.w)); }
