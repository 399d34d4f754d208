{# All threads share the tile's rows, and each has four columns of its own. #}
{% set rows = k.tile[0] %}
fn each_group(group: u32, local: u32) {
  let corner = corner_of(group);
  if (!is_wanted(corner)) { return; }
  let columns = right_cursor(corner.batch, corner.column + 4u * local);
{% for quad in range(rows // 4) %}
  let rows{{ quad }} = left_cursor(corner.batch, corner.row + {{ 4 * quad }}u);
{% endfor %}
{% for row in range(rows) %}
  var sum{{ row }} = Quad();
{% endfor %}
  for (var depth = corner.depths.x; depth < corner.depths.y; depth += 4u) {
    let b = right_block(columns, depth);
{% for quad in range(rows // 4) %}
    let a{{ quad }} = left_block(rows{{ quad }}, depth);
  {% for lane in range(4) %}
    {% block accumulate scoped %}
    sum{{ 4 * quad + lane }} += {% for d in range(4) %}a{{ quad }}[{{ d }}][{{ lane }}] * b[{{ d }}]{{ ";" if loop.last else " + " }}{% endfor +%}
    {% endblock %}
  {% endfor %}
{% endfor %}
  }
  var sums = array({% for row in range(rows) %}sum{{ row }}, {% endfor %});
  for (var row = 0u; row < min(TILE_ROWS, u.rows - corner.row); row++) { put(corner, row, 4u * local, sums[row]); }
}
