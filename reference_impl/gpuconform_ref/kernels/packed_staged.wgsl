{# A step covers four quads of four depths. While the threads multiply what is on one of two stages, they
   fill the other, so a step needs one barrier. Each sums eight rows by eight columns. #}
{% include "kernels/packed_decode.wgsl" %}

const SIDE = {{ k.rows }}u;

var<workgroup> staged_a: array<vec4<f32>, 8u * SIDE>;
var<workgroup> staged_weights: array<vec4<f32>, 8u * SIDE>;

// Where a row or column keeps a quad. The shuffle puts its quads into different memory banks.
fn place(stage: u32, quad: u32, outer: u32) -> u32 { return (4u * stage + quad) * SIDE + (outer ^ (2u * quad)); }

struct Fetched { upper: vec4<f32>, lower: vec4<f32>, words: vec2<u32>, scale: f32, zero: f32 }

// A thread takes one quad of two rows, and two quads of one column.
// Past an edge, the last row, column or step is read again.
fn fetch(corner: vec2<u32>, local: u32, wanted: u32) -> Fetched {
  let steps = u.blocks << u.block_shift;
  let step = min(wanted, steps - 1u);
  let block = step >> u.block_shift;
  let rows = min(corner.x + local / 4u + vec2(0u, SIDE / 2u), vec2(u.m - 1u));
  let quads = (rows * steps + step) * 4u + local % 4u;
  let column = min(corner.y + local / 2u, u.n - 1u);
  let word = (column * steps + step) * {{ k.bits // 2 }}u + local % 2u * {{ k.bits // 4 }}u;
  return Fetched(
    load4_a(quads.x),
    load4_a(quads.y),
    vec2(load_words(word){{ ", load_words(word + 1u)" if k.bits == 8 }}),
    load_scales(column * u.blocks + block),
    zero_point(column, block),
  );
}

fn fill(stage: u32, local: u32, fetched: Fetched) {
  staged_a[place(stage, local % 4u, local / 4u)] = fetched.upper;
  staged_a[place(stage, local % 4u, local / 4u) + SIDE / 2u] = fetched.lower;
  let first_bit = local % 2u * {{ 8 * k.bits % 32 }}u;
{% for quad in range(2) %}
  staged_weights[place(stage, local % 2u * 2u + {{ quad }}u, local / 2u)] =
    decode(fetched.words[{{ quad }}] >> (first_bit + {{ 4 * k.bits * quad % 32 }}u), fetched.zero) * fetched.scale;
{% endfor %}
}

fn finish(row: u32, column: u32, sum: f32) {
  if (row < u.m && column < u.n) { store_out(row * u.n + column, sum{{ " + load_bias(column)" if bias is defined }}); }
}

fn each_group(group: u32, local: u32) {
  let corner = vec2(group / u.column_tiles, group % u.column_tiles) * SIDE;
  // A thread's rows and columns lie 16 apart. Neighbours read the same weights, which is one access.
  let y = local / 32u * 2u + local % 2u;
  let x = local / 2u % 16u;
{% for row in range(8) %}{% for half in range(2) %}
  var sum{{ row }}_{{ half }} = vec4(0.0);
{% endfor %}{% endfor %}
  fill(0u, local, fetch(corner, local, 0u));
  for (var step = 0u; step < (u.blocks << u.block_shift); step++) {
    let stage = step % 2u;
    workgroupBarrier();
    let next = fetch(corner, local, step + 1u);
{% for quad in range(4) %}
    {
  {% for half in range(2) %}
      let w{{ half }} = transpose(mat4x4(
    {% for column in range(64 * half, 64 * half + 64, 16) %}
        staged_weights[place(stage, {{ quad }}u, x) + {{ column }}u],
    {% endfor %}
      ));
  {% endfor %}
  {% for row in range(8) %}
      let a{{ row }} = staged_a[place(stage, {{ quad }}u, y) + {{ 16 * row }}u];
    {% for d in range(4) %}{% for half in range(2) %}
      sum{{ row }}_{{ half }} += a{{ row }}[{{ d }}] * w{{ half }}[{{ d }}];
    {% endfor %}{% endfor %}
  {% endfor %}
    }
{% endfor %}
    fill(1u - stage, local, next);
  }
{% for row in range(8) %}{% for column in range(8) %}
  finish(corner.x + y + {{ 16 * row }}u, corner.y + x + {{ 16 * column }}u, sum{{ row }}_{{ column // 4 }}[{{ column % 4 }}]);
{% endfor %}{% endfor %}
}
