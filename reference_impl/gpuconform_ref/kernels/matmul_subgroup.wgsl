{# Operands and results pass through workgroup memory, so that any reader, tail and epilogue works. #}
{% set T, side, span = k.fragment.component, k.fragment.side, range(k.span) %}
{% set turns = range((k.tile[0] * k.step / 16 / k.workgroup_size) | round(method="ceil") | int) %}
const SIDE = {{ side }}u;
const STEP = {{ k.step }}u;
const LEFT_PITCH = STEP + {{ k.padding }}u;
const RIGHT_PITCH = TILE_COLUMNS + {{ k.padding }}u;
const DEEP = STEP / 4u;
const QUADS = TILE_COLUMNS / 4u;

alias Left = subgroup_matrix_left<{{ T }}, {{ k.fragment.depth }}, {{ side }}>;
alias Right = subgroup_matrix_right<{{ T }}, {{ side }}, {{ k.fragment.depth }}>;
alias Result = subgroup_matrix_result<f32, {{ side }}, {{ side }}>;

// Both row-major.
var<workgroup> staged_left: array<{{ T }}, TILE_ROWS * LEFT_PITCH>;
var<workgroup> staged_right: array<{{ T }}, STEP * RIGHT_PITCH>;

// A step's blocks are numbered so that neighbouring threads read neighbours in a row-major operand.
fn stage(number: u32, left: Block, right: Block) {
  if (number >= QUADS * DEEP) { return; }
  let in_left = 4u * (number / DEEP * LEFT_PITCH + number % DEEP);
  let in_right = 4u * (number / QUADS * RIGHT_PITCH + number % QUADS);
{% for row in range(4) %}{% for column in range(4) %}
  staged_left[in_left + {{ row }}u * LEFT_PITCH + {{ column }}u] = {{ T }}(left[{{ column }}][{{ row }}]);
{% endfor %}{% endfor %}
{% for row in range(4) %}{% for column in range(4) %}
  staged_right[in_right + {{ row }}u * RIGHT_PITCH + {{ column }}u] = {{ T }}(right[{{ row }}][{{ column }}]);
{% endfor %}{% endfor %}
}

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
{% for turn in turns %}
  let number{{ turn }} = local + {{ turn }}u * WORKGROUP_SIZE;
  let rows{{ turn }} = left_cursor(corner.batch, corner.row + 4u * (number{{ turn }} / DEEP));
  let columns{{ turn }} = right_cursor(corner.batch, corner.column + 4u * (number{{ turn }} % QUADS));
{% endfor %}
  // This subgroup's first fragment. Its others follow at every second place.
  let down = local / lanes / 2u * SIDE;
  let across = local / lanes % 2u * SIDE;
{% for i in span %}{% for j in span %}
  var sum{{ i }}_{{ j }} = Result();
{% endfor %}{% endfor %}
  for (var depth = 0u; depth < u.depth; depth += STEP) {
{% for turn in turns %}
    let left{{ turn }} = left_block(rows{{ turn }}, depth + 4u * (number{{ turn }} % DEEP));
    let right{{ turn }} = right_block(columns{{ turn }}, depth + 4u * (number{{ turn }} / QUADS));
{% endfor %}
{% for turn in turns %}
    stage(number{{ turn }}, left{{ turn }}, right{{ turn }});
{% endfor %}
    workgroupBarrier();
    for (var at = 0u; at < STEP; at += {{ k.fragment.depth }}u) {
{% for i in span %}
      let a{{ i }} = subgroupMatrixLoad<Left, row_major>(&staged_left, (down + {{ 2 * i }}u * SIDE) * LEFT_PITCH + at, LEFT_PITCH);
      let b{{ i }} = subgroupMatrixLoad<Right, row_major>(&staged_right, at * RIGHT_PITCH + across + {{ 2 * i }}u * SIDE, RIGHT_PITCH);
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
