{% import "kernels/scatter_combine.wgsl" as scatter with context %}
// `order` sorts the updates by position. The first of each run of equal positions applies the whole run,
// so one thread owns each element of `out`.
{% set T = out.kind %}

fn position_at(place: u32) -> u32 { return load_positions(load_order(place)); }

fn update_at(place: u32, column: u32) -> out_t { return load_updates(load_order(place) * u.inner + column); }

fn reduced(start: out_t, first: u32, end: u32, column: u32) -> out_t {
{% if k.reduction == "none" %}
  return update_at(end - 1u, column);
{% elif k.reduction == "mean" and out.is_float %}
  let n = f32(end - first + 1u);
  var sum = start;
  // For when the sum overflows and the mean does not.
  var shares = opaque(start / n);
  for (var place = first; place < end; place++) {
    sum += update_at(place, column);
    shares += opaque(update_at(place, column) / n);
  }
  return select(shares, div_f32(sum, n), is_finite(sum));
{% elif k.reduction == "mean" %}
  // Quotients and remainders are summed apart, so nothing overflows. The bias makes every value
  // unsigned, so that the division rounds down.
  let n = vec2(end - first + 1u, 0u);
  let bias = vec2(0u, {{ "0x80000000u" if T[0] == "i" else "0u" }});
  var quotient = vec2(0u);
  var rest = vec2(0u);
  for (var place = first; place <= end; place++) {
    let value = {{ T }}_to_u64(select(start, update_at(min(place, end - 1u), column), place < end)) ^ bias;
    let share = div_u64(value, n);
    quotient = add_u64(quotient, share);
    rest = add_u64(rest, sub_u64(value, mul_u64(share, n)));
  }
  return u64_to_{{ T }}(add_u64(quotient, div_u64(rest, n)) ^ bias);
{% else %}
  var value = start;
  for (var place = first; {% block in_run %}place < end{% endblock %}; place++) { value = {{ scatter.combine() }}(value, update_at(place, column)); }
  return value;
{% endif %}
}

fn each(i: u32) {
  let first = i / u.inner;
  let position = position_at(first);
  if (first > 0u && position_at(first - 1u) == position) { return; }
  var end = first + 1u;
  while (end < u.count && position_at(end) == position) { end++; }
  let at = position * u.inner + i % u.inner;
  store_out(at, reduced(load_out(at), first, end, i % u.inner));
}
