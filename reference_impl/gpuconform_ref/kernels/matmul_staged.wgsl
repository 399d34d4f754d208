{# A step covers 16 depths. Half of the threads stage one block of the left operand each, and half one of
   the right. The next step's block is fetched before this step's arithmetic, which hides its latency. #}
{% set down, across = k.quads %}
const HALF = WORKGROUP_SIZE / 2u;
const QUADS = TILE_COLUMNS / 4u;
// A thread's quads lie this far apart, so that neighbouring threads read neighbouring vectors.
const THREADS_DOWN = QUADS / {{ down }}u;
const THREADS_ACROSS = QUADS / {{ across }}u;

// By depth within the block, then by the thread that staged it.
var<workgroup> staged: array<array<Quad, WORKGROUP_SIZE>, 4>;

fn fetch(rows: left_cursor_t, columns: right_cursor_t, local: u32, depth: u32) -> Block {
  if (local < HALF) { return left_block(rows, depth + 4u * (local % 4u)); }
  return right_block(columns, depth + 4u * ((local - HALF) / QUADS));
}

{% macro multiply_part() %}
{% for d in range(4) %}
  {% for j in range(across) %}
      let b{{ d }}_{{ j }} = staged[{{ d }}][HALF + part * QUADS + x + {{ j }}u * THREADS_ACROSS];
  {% endfor %}
  {% for i in range(down) %}
      let a{{ d }}_{{ i }} = staged[{{ d }}][4u * (y + {{ i }}u * THREADS_DOWN) + part];
    {% for lane in range(4) %}{% for j in range(across) %}
      {% block accumulate scoped %}
      sum{{ 4 * i + lane }}_{{ j }} += a{{ d }}_{{ i }}[{{ lane }}] * b{{ d }}_{{ j }};
      {% endblock %}
    {% endfor %}{% endfor %}
  {% endfor %}
{% endfor %}
{% endmacro %}

fn each_group(group: u32, local: u32) {
  let corner = corner_of(group);
  if (!is_wanted(corner)) { return; }
  let rows = left_cursor(corner.batch, corner.row + 4u * (local / 4u));
  let columns = right_cursor(corner.batch, corner.column + 4u * (local % QUADS));
  let y = local / THREADS_ACROSS;
  let x = local % THREADS_ACROSS;
{% for row in range(4 * down) %}{% for j in range(across) %}
  var sum{{ row }}_{{ j }} = Quad();
{% endfor %}{% endfor %}
  var block = fetch(rows, columns, local, corner.depths.x);
  for (var depth = corner.depths.x; depth < corner.depths.y; depth += 16u) {
{% for d in range(4) %}
    staged[{{ d }}][local] = block[{{ d }}];
{% endfor %}
    workgroupBarrier();
    block = fetch(rows, columns, local, depth + 16u);
{% if k.is_unrolled %}
  {% for part in range(4) %}
    {
      let part = {{ part }}u;
{{ multiply_part() }}    }
  {% endfor %}
{% else %}
    for (var part = 0u; part < 4u; part++) {
{{ multiply_part() }}    }
{% endif %}
    workgroupBarrier();
  }
{% for row in range(4 * down) %}{% for j in range(across) %}
  put(corner, 4u * (y + {{ row // 4 }}u * THREADS_DOWN) + {{ row % 4 }}u, 4u * (x + {{ j }}u * THREADS_ACROSS), sum{{ row }}_{{ j }});
{% endfor %}{% endfor %}
}
