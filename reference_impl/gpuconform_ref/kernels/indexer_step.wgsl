{# What `Folding` in indexer.py describes, as the rows of one matrix. #}
fn each(request: u32) {
  let ratio = i32(u.ratio);
  let overlap = i32(u.overlap) * ratio;
  let stated = vec2(load_state(2u * request), load_state(2u * request + 1u));
  let entries = clamp(stated.x, 0, i32(u.capacity));
  let held = clamp(stated.y, 0, overlap + ratio - 1);
  // The last whole window has been folded already, and is held only for the next one's sake.
  let folded = select(0, overlap, held >= ratio);
  let is_valid = entries == stated.x && held == stated.y && load_pasts(request) >= 0;
  let fits = entries + (held - folded + load_lengths(request)) / ratio <= i32(u.capacity);
  let rows = held + select(0, load_lengths(request), is_valid && fits);
  let closed = (rows - folded) / ratio;
  let dropped = max(folded + closed * ratio - overlap, 0);
  let status = select(1, select(2, 0, fits), is_valid);
  var results = array(entries + closed, rows - dropped, entries, held, folded - overlap, dropped, status);
  for (var row = 0u; row < 7u; row++) { store_out(row * u.requests + request, results[row]); }
}
