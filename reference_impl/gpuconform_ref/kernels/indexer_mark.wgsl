{# A query's row has u.listed slots for its base list, then those for what is added, then one for its lengths. #}
{% include "kernels/indexer_marks.wgsl" %}

fn candidate(query: u32, slot: u32) -> i32 {
  let list = u32(load_chosen(query));
  if (list >= u.lists) { return INVALID; }
  let length = u32(load_lengths(list));
  let room = u.width - u.listed;
{% if added is defined %}
  let count = u32(load_ends(query));
  let is_valid = count <= room;
{% else %}
  let first = load_firsts(query);
  let count = u32(load_ends(query) - first);
  let is_valid = 0 <= first && first <= load_ends(query);
{% endif %}
  if (length > u.listed || !is_valid) { return INVALID; }
  var index = 0;
  if (slot < length) {
    index = load_lists(list * u.listed + slot);
  } else if (slot - u.listed < min(count, room)) {
    index = {{ "load_added(query * room + slot - u.listed)" if added is defined else "first + i32(slot - u.listed)" }};
  } else {
    return SKIPPED;
  }
  return select(index, INVALID, index < 0);
}

fn each(i: u32) {
  let query = i / (u.width + 1u);
  let slot = i - query * (u.width + 1u);
  var index = candidate(query, slot);
  // A range has no repeats of its own.
  let end = {{ "slot" if added is defined else "min(slot, u.listed)" }};
  for (var earlier = 0u; earlier < end && index >= 0; earlier++) {
    if (candidate(query, earlier) == index) { index = SKIPPED; }
  }
  store_out(i, index);
}
