{# Operands and results pass through workgroup memory, so that any reader, tail and epilogue works. #}
{% set T, side, span = k.fragment.component, k.fragment.side, range(k.span) %}
const SIDE = {{ side }}u;
const STEP = {{ k.step }}u;
const PITCH = {{ k.pitch }}u;
const QUADS = TILE_COLUMNS / 4u;

alias Left = subgroup_matrix_left<{{ T }}, {{ k.fragment.depth }}, {{ side }}>;
alias Right = subgroup_matrix_right<{{ T }}, {{ side }}, {{ k.fragment.depth }}>;
alias Result = subgroup_matrix_result<f32, {{ side }}, {{ side }}>;

{% for name in ("left", "right") %}
var<workgroup> staged_{{ name }}: array<{{ T }}, STEP * PITCH>;

fn stage_{{ name }}(block: Block, at: u32) {
  {% for d in range(4) %}{% for lane in range(4) %}
  staged_{{ name }}[at + {{ d }}u * PITCH + {{ lane }}u] = {{ T }}(block[{{ d }}][{{ lane }}]);
  {% endfor %}{% endfor %}
}

{% endfor %}
// One row of fragments from each subgroup.
var<workgroup> band: array<f32, 2u * SIDE * TILE_COLUMNS>;

fn put_band(corner: Corner, first_row: u32, local: u32) {
  workgroupBarrier();
  for (var quad = local; quad < 2u * SIDE * QUADS; quad += WORKGROUP_SIZE) {
    let sums = vec4({% for lane in range(4) %}band[4u * quad + {{ lane }}u], {% endfor %});
    put(corner, first_row + quad / QUADS, 4u * (quad % QUADS), sums);
  }
  workgroupBarrier();
}

fn each_group(group: u32, local: u32, lane: u32, lanes: u32) {
  let corner = corner_of(group);
  let quad = local % QUADS;
  let rows = left_cursor(corner.batch, corner.row + 4u * quad);
  let columns = right_cursor(corner.batch, corner.column + 4u * quad);
  // This subgroup's first fragment. Its others follow at every second place.
  let down = local / lanes / 2u * SIDE;
  let across = local / lanes % 2u * SIDE;
{% for i in span %}{% for j in span %}
  var sum{{ i }}_{{ j }} = Result();
{% endfor %}{% endfor %}
  for (var depth = 0u; depth < u.depth; depth += STEP) {
    for (var d = 4u * (local / QUADS); d < STEP; d += 4u * (WORKGROUP_SIZE / QUADS)) {
      stage_left(left_block(rows, depth + d), d * PITCH + 4u * quad);
      stage_right(right_block(columns, depth + d), d * PITCH + 4u * quad);
    }
    workgroupBarrier();
    for (var at = 0u; at < STEP * PITCH; at += {{ k.fragment.depth }}u * PITCH) {
{% for i in span %}
      let a{{ i }} = subgroupMatrixLoad<Left, col_major>(&staged_left, at + down + {{ 2 * i }}u * SIDE, PITCH);
      let b{{ i }} = subgroupMatrixLoad<Right, row_major>(&staged_right, at + across + {{ 2 * i }}u * SIDE, PITCH);
{% endfor %}
{% for i in span %}{% for j in span %}
      sum{{ i }}_{{ j }} = subgroupMatrixMultiplyAccumulate(a{{ i }}, b{{ j }}, sum{{ i }}_{{ j }});
{% endfor %}{% endfor %}
    }
    workgroupBarrier();
  }
{% for i in span %}
  {% for j in span %}
  subgroupMatrixStore<row_major>(&band, down * TILE_COLUMNS + across + {{ 2 * j }}u * SIDE, sum{{ i }}_{{ j }}, TILE_COLUMNS);
  {% endfor %}
  put_band(corner, {{ 2 * i }}u * SIDE, local);
{% endfor %}
}
