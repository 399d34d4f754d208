{# Linear quantisation. #}

// Clamped as a float, since converting one that is out of range differs between drivers.
fn quantize(quotient: f32, zero: i32, low: f32, high: f32) -> i32 {
  return i32(clamp(round(quotient) + f32(zero), low, high));
}

fn rounded_to_half(x: f32) -> f32 { return unpack2x16float(f16_bits(x)).x; }
