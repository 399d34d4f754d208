{# Each vector of `parts` has its neighbours swapped: see `put` in packed_staged.wgsl. #}
{% include "kernels/packed_result.wgsl" %}

fn each(i: u32) {
  let quads = (u.n + 3u) / 4u;
  var sums = vec4(0.0);
  for (var part = 0u; {% block in_parts %}part < u.parts{% endblock %}; part++) { sums += load4_parts(part * u.m * quads + i).yxwz; }
{% if k.width == 4 %}
  store4_out(i, sums{{ " + load4_bias(i % quads)" if bias is defined }});
{% else %}
  finish(i / quads, i % quads * 4u, sums);
{% endif %}
}
