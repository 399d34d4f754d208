{# Reads a strided matrix. A cursor holds the positions of four rows or columns at depth 0. #}
alias {{ side }}_cursor_t = vec4<u32>;

fn {{ side }}_cursor(batch: u32, outer: u32) -> vec4<u32> {
  let four = min(outer + vec4(0u, 1u, 2u, 3u), vec4({{ extent }} - 1u));
  return {{ side }}_batch(batch) + four * u32(u.{{ side }}_strides.x);
}

fn {{ side }}_at(cursor: vec4<u32>, depth: u32) -> sum_t {
  return sum_t(load_{{ side }}(cursor.x + depth * u32(u.{{ side }}_strides.y)));
}

fn {{ side }}_quad(cursor: vec4<u32>, depth: u32) -> Quad {
  let at = cursor + depth * u32(u.{{ side }}_strides.y);
{% if reader.vectors_along == "outer" %}
  return Quad(load4_{{ side }}(at.x / 4u));
{% else %}
  return Quad(vec4({% for lane in "xyzw" %}load_{{ side }}(at.{{ lane }}), {% endfor %}));
{% endif %}
}

{% if reader.defines_blocks %}
fn {{ side }}_block(cursor: vec4<u32>, depth: u32) -> Block {
  {# A branch would make subgroup matrices wait for these loads. The other loops are quicker with it. #}
  {% set branches = "subgroupMatrix" not in k.features %}
  {% if branches %}
  if (depth >= u.depth) { return Block(); }
  {% endif %}
  {% for lane in "xyzw" %}
    {% if branches %}
  let {{ lane }} = Quad(load4_{{ side }}((cursor.{{ lane }} + depth) / 4u));
    {% else %}
  let {{ lane }} = select(Quad(), Quad(load4_{{ side }}((cursor.{{ lane }} + min(depth, u.depth - 4u)) / 4u)), depth < u.depth);
    {% endif %}
  {% endfor %}
  return Block({% for d in range(4) %}vec4(x[{{ d }}], y[{{ d }}], z[{{ d }}], w[{{ d }}]), {% endfor %});
}
{% endif %}
