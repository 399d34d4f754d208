{# Linear quantisation. #}

// Clamped as a float, since converting one that is out of range differs between drivers.
fn quantize(quotient: f32, zero: i32, low: f32, high: f32) -> i32 {
  return i32(clamp(round_even(quotient) + f32(zero), low, high));
}

// The float in the low byte: a sign, four bits of exponent and three of mantissa, with no infinity.
fn e4m3_value(bits: u32) -> f32 {
  let code = bits & 0x7fu;
  let magnitude = select(bitcast<f32>((code + (120u << 3u)) << 20u), f32(code) / 512.0, code < 8u);
  return select(bitcast<f32>(bitcast<u32>(magnitude) | ((bits & 0x80u) << 24u)), nan(), code == 0x7fu);
}

// The float in the low four bits: a sign, two bits of exponent and one of mantissa.
fn e2m1_value(bits: u32) -> f32 {
  let code = bits & 7u;
  let magnitude = select(bitcast<f32>((code + (126u << 1u)) << 22u), f32(code) / 2.0, code < 2u);
  return bitcast<f32>(bitcast<u32>(magnitude) | ((bits & 8u) << 28u));
}

// It saturates.
fn rounded_to_e4m3(x: f32) -> f32 {
  let magnitude = min(abs(x), 448.0);
  let normal = bitcast<f32>(shift_rounding(bitcast<u32>(magnitude), 20u) << 20u);
  let rounded = select(normal, round_even(magnitude * 512.0) / 512.0, magnitude < 0x1p-6);
  return select(with_sign_of(rounded, x), x, is_nan(x));
}

// The 4-bit floats of bitsandbytes: a sign, and a magnitude in twelfths.
fn fp4_level(code: u32) -> f32 {
  let magnitudes = array<f32, 8>(0.0, 0.0625 / 12.0, 8.0 / 12.0, 1.0, 4.0 / 12.0, 0.5, 2.0 / 12.0, 0.25);
  return select(1.0, -1.0, code >= 8u) * magnitudes[code % 8u];
}

// Its NormalFloat: quantiles of the normal distribution, scaled to [-1, 1].
fn nf4_level(code: u32) -> f32 {
  let levels = array<f32, 16>(
    -1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
  );
  return levels[code];
}
