// `order` sorts the updates by position. The first of each run of equal positions applies the whole run,
// so one thread owns each element of `out`.
fn each(i: u32) {
  let first = i / u.inner;
  let position = load_positions(load_order(first));
  if (first > 0u && load_positions(load_order(first - 1u)) == position) { return; }
  let at = position * u.inner + i % u.inner;
  var value = load_out(at);
  for (var place = first; place < u.count; place++) {
    let row = load_order(place);
    if (load_positions(row) != position) { break; }
    let update = load_updates(row * u.inner + i % u.inner);
{% if k.reduction == "none" %}
    value = update;
{% elif out.kind == "bool" %}
    value = value {{ "||" if k.reduction in ("add", "max") else "&&" }} update;
{% else %}
    value = {{ k.reduction }}_{{ out.kind }}(value, update);
{% endif %}
  }
  store_out(at, value);
}
