{# The frame of every matrix product: the operands' readers, the epilogue, then the variant's loop.

   The reader of a `side`, which is left or right, defines
     side_cursor(batch, outer)   where rows (or columns) `outer` to `outer + 3` are, clamped to the last
     side_at(cursor, depth)      the first of the four at one depth, which is in range
     side_quad(cursor, depth)    all four
   and may define `side_block` too, if four depths together are cheaper than one by one. #}
alias sum_t = left_t;
alias Quad = {{ "vec4<sum_t>" if left.bits < 64 else "sum_t" }};
// Four rows or columns at each of four depths. Past the last depth it holds zeros.
alias Block = array<Quad, 4>;

const TILE_ROWS = {{ k.tile[0] }}u;
const TILE_COLUMNS = {{ k.tile[1] }}u;

{% for side, reader, extent in [("left", k.left, "u.rows"), ("right", k.right, "u.columns")] %}
{% include "kernels/" ~ reader.template %}

{% if not reader.defines_blocks %}
fn {{ side }}_block(cursor: {{ side }}_cursor_t, depth: u32) -> Block {
  return Block(
  {% for d in range(4) %}
    select(Quad(), {{ side }}_quad(cursor, min(depth + {{ d }}u, u.depth - 1u)), {% block in_depth scoped %}depth + {{ d }}u < u.depth{% endblock %}),
  {% endfor %}
  );
}
{% endif %}
{% endfor %}

// A tile's batch, its first row and column, and the start and the end of the depths that count in it.
struct Corner { batch: u32, row: u32, column: u32, bias: u32, depths: vec2<u32> }

{% for name, is_bound in [("column_spans", column_spans is defined), ("depth_spans", depth_spans is defined)] if is_bound %}
// Spans never fall from one row to the next, so a tile's first and last rows bound them all.
fn span_of_tile(batch: u32, row: u32) -> vec2<u32> {
  let rows = batch * u.rows + vec2(row, {% block last_row scoped %}min(row + TILE_ROWS, u.rows) - 1u{% endblock %});
  return vec2<u32>(vec2(load_{{ name }}(2u * rows.x), load_{{ name }}(2u * rows.y + 1u)));
}

{% endfor %}
fn is_wanted(corner: Corner) -> bool {
{% if column_spans is defined %}
  let span = span_of_tile(corner.batch, corner.row);
  return span.x < corner.column + TILE_COLUMNS && corner.column < span.y;
{% else %}
  return true;
{% endif %}
}

fn corner_of(tile: u32) -> Corner {
  let across = (u.columns + TILE_COLUMNS - 1u) / TILE_COLUMNS;
  let down = (u.rows + TILE_ROWS - 1u) / TILE_ROWS;
  let line = tile / across;
  let batch = line / down;
  let bias = {{ "bias_batch(batch)" if bias is defined else "0u" }};
  let row = (line - batch * down) * TILE_ROWS;
  let depths = {{ "min(span_of_tile(batch, row), vec2(u.depth)) & vec2(~3u, ~0u)" if depth_spans is defined else "vec2(0u, u.depth)" }};
  return Corner(batch, row, (tile - line * across) * TILE_COLUMNS, bias, depths);
}

fn finish(corner: Corner, row: u32, column: u32, sum: sum_t) -> out_t {
{% if bias is defined %}
  let bias = sum_t(load_bias(corner.bias + row * u32(u.bias_strides.x) + column * u32(u.bias_strides.y)));
  return out_t({{ "u.gains.x * sum + u.gains.y * bias" if left.is_float else "add_%s(sum, bias)" % left.kind }});
{% else %}
  return out_t({{ "u.gains.x * sum" if left.is_float else "sum" }});
{% endif %}
}

// Stores four neighbours in a row of the tile, as far as they lie inside the result.
fn put(corner: Corner, down: u32, across: u32, sums: Quad) {
  let row = corner.row + down;
  let column = corner.column + across;
  if (row >= u.rows || column >= u.columns) { return; }
  let at = (corner.batch * u.rows + row) * u.columns + column;
{% if k.width == 4 %}
  store4_out(at / 4u, vec4({% for lane in range(4) %}finish(corner, row, column + {{ lane }}u, sums[{{ lane }}]), {% endfor %}));
{% else %}
  for (var lane = 0u; lane < {% block stored_lanes %}min(4u, u.columns - column){% endblock %}; lane++) {
    store_out(at + lane, finish(corner, row, column + lane, sums[lane]));
  }
{% endif %}
}

{% include "kernels/" ~ k.body %}
