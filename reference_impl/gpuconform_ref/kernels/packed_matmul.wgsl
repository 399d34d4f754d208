{# A vec4 here spans a thread's four columns, except for a quad: four neighbouring terms of one column. #}
{% set quads_per_word = 8 // k.bits %}
const SPLITS = {{ k.splits }}u;

{% include "kernels/packed_decode.wgsl" %}
{% include "kernels/packed_result.wgsl" %}

{% if k.splits > 1 %}
var<workgroup> partial_sums: array<vec4<f32>, WORKGROUP_SIZE>;
{% endif %}

fn each_group(group: u32, local: u32) {
  let first_row = group / u.column_tiles * {{ k.rows }}u;
  let first_column = (group % u.column_tiles * WORKGROUP_SIZE + local) / SPLITS * 4u;
{% if k.splits == 1 %}
  if (first_column >= u.n) { return; }
{% endif %}
  let columns = four_from(first_column, u.n);
{% for row in range(k.rows) %}
  let start{{ row }} = min(first_row + {{ row }}u, u.m - 1u) * u.steps * {{ k.width * quads_per_word }}u;
  var sums{{ row }} = vec4(0.0);
{% endfor %}

  for (var load = {{ "local % SPLITS" if k.splits > 1 else "0u" }}; {% block in_depth %}load < u.steps{% endblock %}; load += SPLITS) {
    let block = load >> u.block_shift;
    let scale = vec4({% for c in "xyzw" %}load_scales(columns.{{ c }} * u.blocks + block), {% endfor %});
    let zero = vec4({% for c in "xyzw" %}zero_point(columns.{{ c }}, block), {% endfor %});
{% for c in "xyzw" %}
    var words_{{ c }} = {{ "load4_words" if k.width == 4 else "load_words" }}(columns.{{ c }} * u.steps + load);
{% endfor %}
{# Unrolled for one row only: more would take long to compile. #}
{% for word in range(k.width if k.rows == 1 else 1) %}
    {{ "{ let word = %du;" % word if k.rows == 1 else "for (var word = 0u; word < %du; word++) {" % k.width }}
{% for part in range(quads_per_word) %}
      {
        let quad = (load * {{ k.width }}u + word) * {{ quads_per_word }}u + {{ part }}u;
        let weights = mat4x4(
  {% for c in "xyzw" %}
          decode(words_{{ c }}{{ ".x" if k.width == 4 }} >> {{ 4 * k.bits * part }}u, zero.{{ c }}),
  {% endfor %}
        );
  {% for row in range(k.rows) %}
        {% block accumulate scoped %}
        sums{{ row }} += (load4_a(start{{ row }} + quad) * weights) * scale;
        {% endblock %}
  {% endfor %}
      }
{% endfor %}
{% for c in "xyzw" if k.width == 4 %}
      words_{{ c }} = words_{{ c }}.yzwx;
{% endfor %}
    }
{% endfor %}
  }

{% if k.splits > 1 %}
  partial_sums[local] = sums0;
  workgroupBarrier();
  if (local % SPLITS != 0u) { return; }
  for (var other = 1u; {% block in_splits %}other < SPLITS{% endblock %}; other++) { sums0 += partial_sums[local + other]; }
{% endif %}
{% for row in range(k.rows) %}
  finish(first_row + {{ row }}u, first_column, sums{{ row }});
{% endfor %}
}
