{# Each batch entry has four marks: where the positions from `older` start, how far they are shifted,
   where those from `newer` start, and where they end. #}
{% set n = "4" if k.width == 4 else "" %}
fn each(i: u32) {
  let row = i / u.inner;
  let column = i - row * u.inner;
  let head = row / u.length;
  let position = i32(row - head * u.length);
  let marks = load4_marks(head / u.heads);
  var value = {{ "vec4<out_t>" if k.width == 4 else "out_t" }}();
  if (position >= marks.x && position < marks.z) {
    value = load{{ n }}_older((head * u.older_length + u32(position + marks.y)) * u.inner + column);
  } else if (position >= marks.z && position < marks.w) {
    value = load{{ n }}_newer((head * u.newer_length + u32(position - marks.z)) * u.inner + column);
  }
  store{{ n }}_out(i, value);
}
