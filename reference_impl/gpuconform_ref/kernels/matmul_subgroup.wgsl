{# Operands and results pass through workgroup memory, so that any reader, tail and epilogue works.
   The next step's blocks are fetched before this step's arithmetic, which hides their latency. #}
{% set T, edge, lanes = k.fragment.component, k.fragment.side, k.fragment.lanes %}
{% set downs, acrosses = range(k.fragments // k.grid[0]), range(k.fragments // k.grid[1]) %}
{% set sides = [("left", k.left, "corner.row"), ("right", k.right, "corner.column")] %}
{% set blocks = k.tile[0] * k.step // 16 %}
const EDGE = {{ edge }}u;
const STEP = {{ k.step }}u;
const QUADS = TILE_COLUMNS / 4u;

alias left_fragment_t = subgroup_matrix_left<{{ T }}, {{ k.fragment.depth }}, {{ edge }}>;
alias right_fragment_t = subgroup_matrix_right<{{ T }}, {{ edge }}, {{ k.fragment.depth }}>;
alias Result = subgroup_matrix_result<f32, {{ edge }}, {{ edge }}>;

{# An operand is staged in lines that run the way in which it is best read: along the depth, or across it.
   Each fragment has an array of its own, so that the compiler's check of a load's offset and stride folds away. #}
{% for side, reader, _ in sides %}
{% set along_depth, strip = reader.defines_blocks, k.strip(reader) %}
{% set order = "row_major" if along_depth == (side == "left") else "col_major" %}
const {{ side }}_pitch = {{ strip.pitch // 4 }}u;
var<workgroup> {{ side }}_staged: array<array<vec4<{{ T }}>, {{ strip.size // 4 }}>, {{ k.fragments }}>;

// The outer index and the depth of a step's block. Neighbouring threads take neighbours in a line.
fn {{ side }}_place(number: u32) -> vec2<u32> {
  const IN_LINE = {{ "STEP / 4u" if along_depth else "QUADS" }};
  return 4u * vec2(number / IN_LINE, number % IN_LINE){{ ".yx" if not along_depth }};
}

fn {{ side }}_stage(number: u32, block: Block) {
  if (number >= {{ blocks }}u) { return; }
  let place = {{ side }}_place(number);
  let inside = vec2(place.x % EDGE, place.y){{ ".yx" if not along_depth }};
  let lines = {{ "transpose" if along_depth }}(mat4x4(block[0], block[1], block[2], block[3]));
{% for line in range(4) %}
  {{ side }}_staged[place.x / EDGE][(inside.x + {{ line }}u) * {{ side }}_pitch + inside.y / 4u] = vec4<{{ T }}>(lines[{{ line }}]);
{% endfor %}
}

fn {{ side }}_fragment(outer: u32, depth: u32) -> {{ side }}_fragment_t {
  let offset = depth {{ "/ 4u" if along_depth else "* %s_pitch" % side }};
  return subgroupMatrixLoad<{{ side }}_fragment_t, {{ order }}>(&{{ side }}_staged[outer / EDGE], offset, {{ side }}_pitch);
}

{% endfor %}
// One row of fragments from each subgroup.
const BAND_ROWS = {{ k.grid[0] }}u * EDGE;
var<workgroup> band: array<vec4<f32>, BAND_ROWS * QUADS>;

fn put_band(corner: Corner, first_row: u32, local: u32) {
  workgroupBarrier();
  for (var quad = local; quad < BAND_ROWS * QUADS; quad += WORKGROUP_SIZE) {
    put(corner, first_row + quad / QUADS, 4u * (quad % QUADS), band[quad]);
  }
  workgroupBarrier();
}

{# Runs the caller's statement for each block that a thread stages. #}
{% macro own_blocks() %}
  {% for side, _, first in sides %}{% for turn in range((blocks / k.workgroup_size) | round(method="ceil") | int) %}
  {{ caller(side, side ~ turn, "local + %du" % (turn * k.workgroup_size), first) }}
  {% endfor %}{% endfor %}
{% endmacro %}

fn each_group(group: u32, local: u32, lane: u32, lanes: u32) {
  let corner = corner_of(group);
  if (!is_wanted(corner)) { return; }
{% call(side, name, number, first) own_blocks() %}
  let {{ name }}_at = {{ side }}_place({{ number }});
  let {{ name }}_from = {{ side }}_cursor(corner.batch, {{ first }} + {{ name }}_at.x);
  var {{ name }} = {{ side }}_block({{ name }}_from, corner.depths.x + {{ name }}_at.y);
{% endcall %}
  // This subgroup's first fragment. The subgroups take turns, down and across.
  let down = local / {{ lanes * k.grid[1] }}u * EDGE;
  let across = local / {{ lanes }}u % {{ k.grid[1] }}u * EDGE;
{% for i in downs %}{% for j in acrosses %}
  var sum{{ i }}_{{ j }} = Result();
{% endfor %}{% endfor %}
  for (var depth = corner.depths.x; depth < corner.depths.y; depth += STEP) {
{% call(side, name, number, _) own_blocks() %}{{ side }}_stage({{ number }}, {{ name }});{% endcall %}
    workgroupBarrier();
{% call(side, name, number, _) own_blocks() %}{{ name }} = {{ side }}_block({{ name }}_from, depth + STEP + {{ name }}_at.y);{% endcall %}
    for (var at = 0u; at < STEP; at += {{ k.fragment.depth }}u) {
  {% for j in acrosses %}
      let b{{ j }} = right_fragment(across + {{ j * k.grid[1] }}u * EDGE, at);
  {% endfor %}
  {% for i in downs %}
      let a{{ i }} = left_fragment(down + {{ i }}u * BAND_ROWS, at);
    {% for j in acrosses %}
      sum{{ i }}_{{ j }} = subgroupMatrixMultiplyAccumulate(a{{ i }}, b{{ j }}, sum{{ i }}_{{ j }});
    {% endfor %}
  {% endfor %}
    }
    workgroupBarrier();
  }
{% for i in downs %}
  {% for j in acrosses %}
  subgroupMatrixStore<row_major>(&band, down * QUADS + (across + {{ j * k.grid[1] }}u * EDGE) / 4u, sum{{ i }}_{{ j }}, QUADS);
  {% endfor %}
  put_band(corner, {{ i }}u * BAND_ROWS, local);
{% endfor %}
}
