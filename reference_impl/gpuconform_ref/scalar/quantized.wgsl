{# Linear quantisation. #}

// Clamped as a float, since converting one that is out of range differs between drivers.
fn quantize(quotient: f32, zero: i32, low: f32, high: f32) -> i32 {
  return i32(clamp(round_even(quotient) + f32(zero), low, high));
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
