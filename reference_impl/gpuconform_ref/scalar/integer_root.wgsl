// The square root rounded down, bit by bit: a float's root of a perfect square may fall just short.
fn sqrt_u64(a: vec2<u32>) -> vec2<u32> {
  var root = 0u;
  for (var bit = 0x80000000u; bit != 0u; bit >>= 1u) {
    if (!less_u64(a, mul_wide(root | bit, root | bit))) { root |= bit; }
  }
  return vec2(root, 0u);
}
