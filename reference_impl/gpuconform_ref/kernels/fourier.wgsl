fn each(i: u32) {
  let first = i / u.bins * u.terms;
  var total = vec2(0.0);
  // The product of the two indices modulo the length, which could not be formed without overflow.
  var phase = 0u;
  for (var n = 0u; {% block in_terms %}n < u.terms{% endblock %}; n++) {
    let root = vec2(load_roots(2u * phase), {{ "-" if not k.inverse }}load_roots(2u * phase + 1u));
{% if k.complex_input %}
    let term = load_x(2u * (first + n)) * root + load_x(2u * (first + n) + 1u) * vec2(-root.y, root.x);
{% else %}
    let term = load_x(first + n) * root;
{% endif %}
{% if k.real_output %}
    // Each bin stands for its mirror image too, unless it is its own.
    total += select(2.0, 1.0, n == 0u || 2u * n == u.length) * term;
{% else %}
    total += term;
{% endif %}
    phase = (phase + i % u.bins) % u.length;
  }
{% if k.inverse %}
  total = vec2(div_f32(total.x, f32(u.length)), div_f32(total.y, f32(u.length)));
{% endif %}
{% if k.real_output %}
  store_out(i, total.x);
{% else %}
  store_out(2u * i, total.x);
  store_out(2u * i + 1u, total.y);
{% endif %}
}
