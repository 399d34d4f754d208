// Index tuples to positions. `u.indexed` holds the extent and stride of each indexed axis, last first.
fn each(i: u32) {
  let depth = u.indexed.rank;
  var position = origin_walk(i);
  var valid = true;
  for (var axis = 0u; axis < depth; axis++) {
    let extent = u.indexed.axes[axis].x;
    let index = {{ indices.kind }}_to_i64(load_indices((i + 1u) * depth - 1u - axis));
    let wrapped = add_i64(index, vec2(select(0u, extent, i32(index.y) < 0), 0u));
    valid = valid && wrapped.y == 0u && wrapped.x < extent;
    position += wrapped.x * u.indexed.axes[axis].y;
  }
  store_positions(i, select(0u, position, valid));
{% if invalid is defined %}
  if (!valid) { store_invalid(0u, 1u); }
{% endif %}
}
