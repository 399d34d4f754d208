// A thread takes one class of one batch through its boxes, best score first. It fills its row of `chosen`
// with the boxes that it keeps, each plus one, and then with zeros.

// The low corner, then the high one.
fn corners(box: u32) -> vec4<f32> {
  let given = load4_boxes(box);
  if (u.centered != 0u) { return vec4(given.xy - 0.5 * given.zw, given.xy + 0.5 * given.zw); }
  return vec4(min(given.xy, given.zw), max(given.xy, given.zw));
}

fn area(low: vec2<f32>, high: vec2<f32>) -> f32 {
  let sides = max(high - low, vec2(0.0));
  return opaque(sides.x * sides.y);
}

fn overlaps(a: vec4<f32>, b: vec4<f32>) -> bool {
  let both = area(max(a.xy, b.xy), min(a.zw, b.zw));
  let either = opaque(area(a.xy, a.zw) + area(b.xy, b.zw)) - both;
  return both > 0.0 && div_f32(both, either) > load_most_overlap(0u);
}

fn each(row: u32) {
  let batch = row / u.classes * u.count;
  let list = row * u.limit;
  var kept = 0u;
  for (var place = 0u; place < u.count && kept < u.limit; place++) {
    let box = load_order(row * u.count + place);
{% if least_score is defined %}
    if (!less_f32(load_least_score(0u), load_scores(row * u.count + box))) { continue; }
{% endif %}
    let own = corners(batch + box);
    var other = 0u;
    while (other < kept && !overlaps(own, corners(batch + load_chosen(list + other) - 1u))) { other++; }
    if (other == kept) {
      store_chosen(list + kept, box + 1u);
      kept++;
    }
  }
  for (; kept < u.limit; kept++) { store_chosen(list + kept, 0u); }
}
