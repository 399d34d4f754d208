// x is [outer, u.extent, u.inner] and out is [outer, u.count, u.inner], counted in runs of k.width.
{% set vector = "4" if k.width == 4 else "" %}
fn each(i: u32) {
  {% block copy_run %}
  let row = i / u.inner;
  let source = row / u.count * u.extent + u32(load_positions(row % u.count));
  store{{ vector }}_out(i, load{{ vector }}_x(source * u.inner + i % u.inner));
  {% endblock %}
}
