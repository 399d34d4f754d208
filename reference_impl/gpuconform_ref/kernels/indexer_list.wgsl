// A token's list has the members of its best entries, then those it sees of an incomplete entry, then -1.
fn each(i: u32) {
  let token = i / u.slots;
  let slot = i - token * u.slots;
  let seen = u32(max(load_seen(token), 0));
  let whole = min(seen / u.members, u.kept) * u.members;
  let count = whole + seen % u.members;
  var index = select(-1, i32(seen - count + slot), slot < count);
  if (slot < whole) { index = i32(load_order(token * u.kept + slot / u.members) * u.members + slot % u.members); }
  store_indices(i, index);
  if (slot == 0u) { store_counts(token, i32(count)); }
}
