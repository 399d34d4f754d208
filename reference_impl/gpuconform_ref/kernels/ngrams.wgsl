fn occurs_at(start: u32, step: u32, first: u32, size: u32) -> bool {
  for (var n = 0u; n < size; n++) {
    if (!equal_i64(load_x(start + n * step), load_items(first + n))) { return false; }
  }
  return true;
}

fn each(i: u32) {
  let row = i / u.columns * u.length;
  let column = i % u.columns;
  var count = 0u;
  for (var gram = load_first_gram(column); gram < load_first_gram(column + 1u); gram++) {
    let first = load_first_item(gram);
    let size = load_first_item(gram + 1u) - first;
    // A single item has no gaps, and so counts once.
    let widest = select(u.skips + 1u, 1u, size == 1u);
    for (var step = 1u; step <= widest; step++) {
      for (var start = 0u; start + (size - 1u) * step < u.length; start++) {
        count += u32(occurs_at(row + start, step, first, size));
      }
    }
  }
  store_out(i, f32(count));
}
