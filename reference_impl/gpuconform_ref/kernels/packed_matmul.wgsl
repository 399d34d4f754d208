{# A vec4 here spans a thread's four columns, except for a quad: four neighbouring terms of one column. #}
{% set quads_per_word = 8 // k.bits %}
const SPLITS = {{ k.splits }}u;
const RUN = {{ k.run }}u;
const SETS = WORKGROUP_SIZE / SPLITS;
alias Words = {{ "vec4<u32>" if k.width == 4 else "u32" }};

{% include "kernels/packed_decode.wgsl" %}
{% include "kernels/packed_result.wgsl" %}

{% if k.splits > 1 %}
var<workgroup> partial_sums: array<array<vec4<f32>, SPLITS>, SETS>;
{% endif %}

// One load of each column, with its block's parameters.
struct Packed { x: Words, y: Words, z: Words, w: Words, scale: vec4<f32>, zero: vec4<f32> }

fn fetch(columns: vec4<u32>, load: u32) -> Packed {
  let block = load >> u.block_shift;
  return Packed(
{% for c in "xyzw" %}
    {{ "load4_words" if k.width == 4 else "load_words" }}(columns.{{ c }} * u.steps + load),
{% endfor %}
    vec4({% for c in "xyzw" %}load_scales(columns.{{ c }} * u.blocks + block), {% endfor %}),
    vec4({% for c in "xyzw" %}zero_point(columns.{{ c }}, block), {% endfor %}),
  );
}

fn each_group(group: u32, local: u32) {
  // Each RUN of neighbours shares a set of four columns, and the next takes the same terms of another set.
  let own_set = local / RUN % SETS;
  let split = local / (RUN * SETS) * RUN + local % RUN;
  let first_row = group / u.column_tiles * {{ k.rows }}u;
  let first_column = (group % u.column_tiles * SETS + own_set) * 4u;
{% if k.splits == 1 %}
  if (first_column >= u.n) { return; }
{% endif %}
  let columns = four_from(first_column, u.n);
{% for row in range(k.rows) %}
  let start{{ row }} = min(first_row + {{ row }}u, u.m - 1u) * u.steps * {{ k.width * quads_per_word }}u;
  var sums{{ row }} = vec4(0.0);
{% endfor %}

{% if k.fetches_ahead %}
  var next = fetch(columns, min(split, u.steps - 1u));
{% endif %}
  for (var load = {{ "split" if k.splits > 1 else "0u" }}; {% block in_depth %}load < u.steps{% endblock %}; load += SPLITS) {
{% if k.fetches_ahead %}
    var packed = next;
    // Behind a branch, the loads would be waited for at once.
    next = fetch(columns, select(load, load + SPLITS, load + SPLITS < u.steps));
{% else %}
    var packed = fetch(columns, load);
{% endif %}
{% for row in range(k.rows) %}
    var unscaled{{ row }} = vec4(0.0);
{% endfor %}
{# Unrolled for one row only: more would take long to compile. #}
{% for word in range(k.width if k.rows == 1 else 1) %}
    {{ "{ let word = %du;" % word if k.rows == 1 else "for (var word = 0u; word < %du; word++) {" % k.width }}
{% for part in range(quads_per_word) %}
      {
        let quad = (load * {{ k.width }}u + word) * {{ quads_per_word }}u + {{ part }}u;
        let weights = transpose(mat4x4(
  {% for c in "xyzw" %}
          decode(packed.{{ c }}{{ ".x" if k.width == 4 }} >> {{ 4 * k.bits * part }}u, packed.zero.{{ c }}),
  {% endfor %}
        ));
  {% for row in range(k.rows) %}
        let a{{ row }} = load4_a(start{{ row }} + quad);
    {% for term in range(4) %}
        unscaled{{ row }} = fma(vec4(a{{ row }}[{{ term }}]), weights[{{ term }}], unscaled{{ row }});
    {% endfor %}
  {% endfor %}
      }
{% endfor %}
{% for c in "xyzw" if k.width == 4 %}
      packed.{{ c }} = packed.{{ c }}.yzwx;
{% endfor %}
    }
{% endfor %}
{% for row in range(k.rows) %}
    {% block accumulate scoped %}
    sums{{ row }} += unscaled{{ row }} * packed.scale;
    {% endblock %}
{% endfor %}
  }

{% if k.splits > 1 %}
  partial_sums[own_set][split] = sums0;
  workgroupBarrier();
  if (split != 0u) { return; }
  for (var other = 1u; {% block in_splits %}other < SPLITS{% endblock %}; other++) { sums0 += partial_sums[own_set][other]; }
{% endif %}
{% for row in range(k.rows) %}
  finish(first_row + {{ row }}u, first_column, sums{{ row }});
{% endfor %}
}
