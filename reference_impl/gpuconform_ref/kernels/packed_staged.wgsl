{# A step covers four quads of depths. A thread stages four rows at one quad and four columns at half of it,
   and sums eight rows by eight columns. The next step is fetched before this one's arithmetic, which hides
   its latency. #}
{% include "kernels/packed_decode.wgsl" %}
{% include "kernels/packed_result.wgsl" %}

const DOWN = {{ k.rows // 8 }}u;
const ACROSS = {{ k.columns // 8 }}u;

// By quad of depths, depth, half of the tile and thread. The compiler clamps each index that is not
// a constant, so a flat array would cost two more instructions for every load.
var<workgroup> staged_a: array<array<array<array<vec4<f32>, DOWN>, 2>, 4>, 4>;
var<workgroup> staged_weights: array<array<array<array<vec4<f32>, ACROSS>, 2>, 4>, 4>;

// Puts the quads, which neighbouring threads write, into different memory banks.
fn shuffled(thread: u32, quad: u32) -> u32 { return thread ^ (2u * quad); }

// Of four columns.
struct Weights { words: vec4<u32>, zero: vec4<f32>, scale: vec4<f32> }

fn fetch_a(first_row: u32, local: u32, step: u32) -> mat4x4<f32> {
  let at = (four_from(first_row + local / 4u * 4u, u.m) * (4u * u.steps) + local % 4u) + 4u * step;
  return transpose(mat4x4({% for c in "xyzw" %}load4_a(at.{{ c }}), {% endfor %}));
}

fn fetch_weights(first_column: u32, local: u32, step: u32) -> Weights {
  let columns = four_from(first_column + local / 8u * 4u, u.n);
  let at = (columns * (u.steps * {{ k.bits // 2 }}u) + local % 4u / {{ 8 // k.bits }}u) + step * {{ k.bits // 2 }}u;
  let block = step >> u.block_shift;
  return Weights(
    vec4({% for c in "xyzw" %}load_words(at.{{ c }}), {% endfor %}),
    vec4({% for c in "xyzw" %}zero_point(columns.{{ c }}, block), {% endfor %}),
    vec4({% for c in "xyzw" %}load_scales(columns.{{ c }} * u.blocks + block), {% endfor %}),
  );
}

fn stage(local: u32, a: mat4x4<f32>, weights: Weights) {
  let quad = local % 4u;
{% for d in range(4) %}
  staged_a[quad][{{ d }}][local / 4u / DOWN][shuffled(local / 4u % DOWN, quad)] = a[{{ d }}];
{% endfor %}
  let depth = local / 4u % 2u * 2u;
  let words = weights.words >> vec4((4u * quad + depth) * {{ k.bits }}u % 32u);
  let decoded = transpose(mat4x4({% for c in "xyzw" %}decode(words.{{ c }}, weights.zero.{{ c }}), {% endfor %}));
{% for d in range(2) %}
  staged_weights[quad][depth + {{ d }}u][local / 8u / ACROSS][shuffled(local / 8u % ACROSS, quad)] = decoded[{{ d }}] * weights.scale;
{% endfor %}
  workgroupBarrier();
}

fn put(part: u32, row: u32, column: u32, sums: vec4<f32>) {
{% if parts is defined %}
  // Neighbours are swapped, so that a sum and its weights can lie in different register banks.
  if (row < u.m && column < u.n) { store4_parts((part * u.m + row) * ((u.n + 3u) / 4u) + column / 4u, sums.yxwz); }
{% else %}
  finish(row, column, sums);
{% endif %}
}

fn each_group(group: u32, local: u32) {
  let part = group / u.tiles;
  let tile = group % u.tiles;
  let corner = vec2(tile / u.column_tiles * {{ k.rows }}u, tile % u.column_tiles * {{ k.columns }}u);
  let first = part * u.steps / u.parts;
  let last = (part + 1u) * u.steps / u.parts - 1u;
  // Neighbours read the same weights, which is one access.
  let y = local / (2u * ACROSS) * 2u + local % 2u;
  let x = local / 2u % ACROSS;
{% for row in range(8) %}{% for half in range(2) %}
  var sum{{ row }}_{{ half }} = vec4(0.0);
{% endfor %}{% endfor %}
  stage(local, fetch_a(corner.x, local, first), fetch_weights(corner.y, local, first));
  for (var step = first; {% block in_part %}step <= last{% endblock %}; step++) {
    let a = fetch_a(corner.x, local, min(step + 1u, last));
    let weights = fetch_weights(corner.y, local, min(step + 1u, last));
{% for quad in range(4) %}{% for d in range(4) %}
    {
  {% for half in range(2) %}
      let w{{ half }} = staged_weights[{{ quad }}][{{ d }}][{{ half }}][shuffled(x, {{ quad }}u)];
      let a{{ half }} = staged_a[{{ quad }}][{{ d }}][{{ half }}][shuffled(y, {{ quad }}u)];
  {% endfor %}
  {% for row in range(8) %}{% for half in range(2) %}
      sum{{ row }}_{{ half }} = fma(vec4(a{{ row // 4 }}[{{ row % 4 }}]), w{{ half }}, sum{{ row }}_{{ half }});
  {% endfor %}{% endfor %}
    }
{% endfor %}{% endfor %}
    workgroupBarrier();
    stage(local, a, weights);
  }
{% for row in range(8) %}{% for half in range(2) %}
  put(part, corner.x + 4u * (y + {{ row // 4 }}u * DOWN) + {{ row % 4 }}u, corner.y + 4u * (x + {{ half }}u * ACROSS), sum{{ row }}_{{ half }});
{% endfor %}{% endfor %}
}
