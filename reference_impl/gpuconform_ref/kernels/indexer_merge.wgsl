{% include "kernels/indexer_marks.wgsl" %}

fn each(query: u32) {
  var count = 0u;
  var is_valid = true;
  for (var slot = 0u; slot <= u.width; slot++) {
    let index = load_marked(query * (u.width + 1u) + slot);
    is_valid = is_valid && index != INVALID;
    if (index >= 0 && count < u.most) { store_indices(query * u.most + count, index); }
    count += u32(index >= 0);
  }
  let status = select(1, select(0, 2, count > u.most), is_valid);
  count = select(0u, count, status == 0);
  for (var slot = count; slot < u.most; slot++) { store_indices(query * u.most + slot, SKIPPED); }
  store_counts(query, i32(count));
  store_status(query, status);
}
