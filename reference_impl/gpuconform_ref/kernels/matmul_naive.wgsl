fn each(i: u32) {
  let corner = corner_of(i);
  let row = left_cursor(corner.batch, corner.row);
  let columns = right_cursor(corner.batch, corner.column);
{% if k.width == 4 %}
  var sums = Quad();
  for (var depth = 0u; depth < u.depth; depth++) { sums += left_at(row, depth) * right_quad(columns, depth); }
  put(corner, 0u, 0u, sums);
{% else %}
  var sum = sum_t();
  for (var depth = 0u; depth < u.depth; depth++) {
    sum = add_{{ left.kind }}(sum, mul_{{ left.kind }}(left_at(row, depth), right_at(columns, depth)));
  }
  store_out(i, finish(corner, corner.row, corner.column, sum));
{% endif %}
}
