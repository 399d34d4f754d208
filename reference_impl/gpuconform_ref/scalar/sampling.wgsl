{# Interpolation filters, each the weight of a tap at some distance, and the twiddle factors of the DFT. #}

fn linear_filter(gap: f32) -> f32 { return max(0.0, 1.0 - abs(gap)); }

// Keys' cubic, factored so that it is exactly zero at whole distances.
fn cubic_filter(gap: f32, a: f32) -> f32 {
  let d = abs(gap);
  if (d <= 1.0) { return (d - 1.0) * (((a + 2.0) * d - 1.0) * d - 1.0); }
  return select(0.0, a * (d - 1.0) * (d - 2.0) * (d - 2.0), d < 2.0);
}

// The cosine and sine of k/n of a turn. WGSL's own may be 2^-11 off, so the angle is reduced
// in integers to within an eighth of a turn, where a short series is accurate.
fn root_of_unity(k: u32, n: u32) -> vec2<f32> {
  let quarters = (4u * k + n / 2u) / n;
  let x = 1.57079633 * div_f32(f32(i32(4u * k - quarters * n)), f32(n));
  let s = x * x;
  let cosine = 1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s * (1.0 / 40320.0 - s / 3628800.0))));
  let sine = x + x * s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s / 362880.0)));
  let turned = select(vec2(cosine, sine), vec2(-sine, cosine), quarters % 2u == 1u);
  return select(turned, -turned, quarters % 4u >= 2u);
}
