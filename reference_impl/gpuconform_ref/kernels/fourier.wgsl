{% include "kernels/fourier_ends.wgsl" %}

fn each(i: u32) {
  var total = vec2(0.0);
  // The product of the two indices modulo the length, which could not be formed without overflow.
  var phase = 0u;
  for (var n = 0u; {% block in_terms %}n < u.terms{% endblock %}; n++) {
    let term = term_at(i / u.bins, n);
    total += {{ "times(term, root_at(phase))" if k.complex_input else "term.x * root_at(phase)" }};
    phase = (phase + i % u.bins) % u.length;
  }
  finish(i, total);
}
