{% macro depths() -%}
  var depth = 0u; {% block in_depth %}depth < u.depth{% endblock %}; depth++
{%- endmacro %}
fn each(i: u32) {
  let corner = corner_of(i);
  let row = left_cursor(corner.batch, corner.row);
  let columns = right_cursor(corner.batch, corner.column);
{% if k.width == 4 %}
  var sums = Quad();
  for ({{ depths() }}) {
    {% block accumulate_quad %}
    sums += left_at(row, depth) * right_quad(columns, depth);
    {% endblock %}
  }
  put(corner, 0u, 0u, sums);
{% else %}
  var sum = sum_t();
  for ({{ depths() }}) {
    {% block accumulate_scalar %}
    sum = add_{{ left.kind }}(sum, mul_{{ left.kind }}(left_at(row, depth), right_at(columns, depth)));
    {% endblock %}
  }
  store_out(i, finish(corner, corner.row, corner.column, sum));
{% endif %}
}
