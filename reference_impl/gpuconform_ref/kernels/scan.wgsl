// A thread scans one chunk of x, which is [outer, u.length, u.inner]. It starts from `carried`, the result
// over the chunks before, and writes either each running value to `out` or only the last to `totals`.
{% set T = x.kind %}
fn each(i: u32) {
  let chunk = i / u.inner % u.chunks;
  let line = i / u.inner / u.chunks * u.length * u.inner + i % u.inner;
  var running = {{ "load_carried(i)" if carried is defined else "u32_to_%s(%du)" % (T, k.combine == "mul") }};
  for (var step = chunk * u.chunk; step < min({% block chunk_end %}(chunk + 1u) * u.chunk{% endblock %}, u.length); step++) {
    let at = line + step * u.inner;
    let next = {{ k.combine }}_{{ T }}(running, load_x(at));
{% if out is defined %}
    store_out(at, {{ "running" if k.exclusive else "next" }});
{% endif %}
    {% block accumulate %}
    running = next;
    {% endblock %}
  }
{% if totals is defined %}
  store_totals(i, running);
{% endif %}
}
