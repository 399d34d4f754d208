{% set inputs = spec.operands | rejectattr("writable") | map(attribute="name") | list %}
fn apply(i: u32{% for name in inputs %}, {{ name }}: {{ name }}_t{% endfor %}) -> out_t {
{% for name in k.scalars %}
  let {{ name }} = u.{{ name }};
{% endfor %}
  return {{ k.expression }};
}

fn each(i: u32) {
{% if k.width == 4 %}
  {% for name in inputs %}
  let {{ name }} = load4_{{ name }}(i);
  {% endfor %}
  store4_out(i, vec4(
  {% for lane in range(4) %}
    apply(4u * i + {{ lane }}u{% for name in inputs %}, {{ name }}[{{ lane }}]{% endfor %}),
  {% endfor %}
  ));
{% else %}
  {% block map_element %}
  store_out(i, apply(i{% for name in inputs %}, load_{{ name }}(i){% endfor %}));
  {% endblock %}
{% endif %}
}
