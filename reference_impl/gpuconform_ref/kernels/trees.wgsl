fn is_member(value: f32, first: u32) -> bool {
  for (var at = first; !is_nan(load_members(at)); at++) {
    if (load_members(at) == value) { return true; }
  }
  return false;
}

fn branch(row: u32, node: u32) -> bool {
  let value = load_x(row * u.features + u32(load_nodes(6u * node)));
  if (is_nan(value)) { return load_nodes(6u * node + 2u) != 0; }
  let split = load_splits(node);
  switch (load_nodes(6u * node + 1u)) {
    case 0: { return value <= split; }
    case 1: { return value < split; }
    case 2: { return value >= split; }
    case 3: { return value > split; }
    case 4: { return value == split; }
    case 5: { return value != split; }
    default: { return is_member(value, u32(load_nodes(6u * node + 3u))); }
  }
}

fn each(i: u32) {
  var total = 0.0;
  var reached = false;
  for (var tree = 0u; {% block in_forest %}tree < u.trees{% endblock %}; tree++) {
    var node = load_roots(tree);
    while (node >= 0) {
      node = load_nodes(6u * u32(node) + 4u + u32(branch(i / u.targets, u32(node))));
    }
    let leaf = u32(-1 - node);
    if (u32(load_targets(leaf)) == i % u.targets) {
      total = select(load_weights(leaf), {{ k.combine }}_f32(total, load_weights(leaf)), reached);
      reached = true;
    }
  }
  store_out(i, total);
}
