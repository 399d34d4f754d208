{# Each thread sums one slice of the depth for four rows and four columns; then the slices are added. #}
const QUADS = TILE_COLUMNS / 4u;
const SLICES = WORKGROUP_SIZE / QUADS;

var<workgroup> partial: array<array<Quad, WORKGROUP_SIZE>, 4>;

fn each_group(group: u32, local: u32) {
  let corner = corner_of(group);
  let quad = local % QUADS;
  let slice = local / QUADS;
  let rows = left_cursor(corner.batch, corner.row);
  let columns = right_cursor(corner.batch, corner.column + 4u * quad);
  var sums = array<Quad, 4>();
  for (var depth = 4u * slice; depth < u.depth; depth += 4u * SLICES) {
    let a = left_block(rows, depth);
    let b = right_block(columns, depth);
{% for row in range(4) %}
    sums[{{ row }}] += {% for d in range(4) %}a[{{ d }}][{{ row }}] * b[{{ d }}]{{ ";" if loop.last else " + " }}{% endfor +%}
{% endfor %}
  }
{% for row in range(4) %}
  partial[{{ row }}][local] = sums[{{ row }}];
{% endfor %}
  workgroupBarrier();
  let row = slice;
  if (row < TILE_ROWS) {
    var total = Quad();
    for (var thread = quad; {% block in_workgroup %}thread < WORKGROUP_SIZE{% endblock %}; thread += QUADS) {
      {% block add_slice %}
      total += partial[row][thread];
      {% endblock %}
    }
    put(corner, row, 4u * quad, total);
  }
}
