// The start and the end of the keys that a query sees, of the `total` that its request has.
fn span_of(position: i32, total: i32) -> vec2<i32> {
  let first = select(0, max(position + 1 - i32(u.reach), 0), u.reach > 0u);
  return vec2(first, select(total, min(position + 1, total), u.is_causal != 0u));
}
