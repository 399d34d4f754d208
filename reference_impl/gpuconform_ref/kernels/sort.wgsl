// One pass of a stable merge sort. Each entry counts the entries that precede it in the sorted runs
// that it is merged with, and that count is its new place. Only the first `u.kept` of a run matter.
{% set T = keys.kind %}

fn below(a: keys_t, b: keys_t) -> bool {
  return less_{{ T }}(a, b){{ " || (is_nan(b) && !is_nan(a))" if keys.is_float }};
}

fn precedes(row: u32, a: u32, b: u32) -> bool {
  for (var part = 0u; part < u.parts; part++) {
    let left = load_keys((row + a) * u.parts + part);
    let right = load_keys((row + b) * u.parts + part);
    if (below(left, right)) { return u.descending == 0u; }
    if (below(right, left)) { return u.descending != 0u; }
  }
  return a < b;
}

fn entry(row: u32, place: u32) -> u32 { return {{ "load_order(row + place)" if order is defined else "place" }}; }

fn each(i: u32) {
  let row = i - i % u.length;
  if ((i - row) % u.run >= u.kept) { return; }
  let own = entry(row, i - row);
  let first = (i - row) / u.merged * u.merged;
  let end = min(first + u.merged, u.length);
  var place = first;
  for (var start = first; start < end && place - first < u.kept; start += u.run) {
    var low = start;
    var high = min(start + min(u.run, u.kept), end);
    while (low < high) {
      let middle = (low + high) / 2u;
      if (precedes(row, entry(row, middle), own)) { low = middle + 1u; } else { high = middle; }
    }
    place += low - start;
  }
  if (place - first < u.kept) { store_out(row + place, own); }
}
