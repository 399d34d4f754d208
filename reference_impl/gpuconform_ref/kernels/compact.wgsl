// `counts` is the running count of `mask`.
fn each(i: u32) {
  if (load_mask(i)) { store_out(load_counts(i) - 1u, i); }
}
