{% import "kernels/scatter_combine.wgsl" as scatter with context %}
// No two lines name one position, so a thread owns all that one column of its line touches.
fn each(i: u32) {
  let column = i % u.inner;
  let first = i / u.inner * u.count;
  for (var place = first; place < first + u.count; place++) {
    let at = load_positions(place) * u.inner + column;
    let update = load_updates(place * u.inner + column);
    store_out(at, {{ "update" if k.reduction == "none" else scatter.combine() ~ "(load_out(at), update)" }});
  }
}
