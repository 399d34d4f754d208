{% set n = "4" if k.width == 4 else "" %}
const WIDTH = {{ k.width }}u;

const NO_ANGLES = 0xffffffffu;

// Where a head's angles start in the tables, if they have its position.
fn angles_of(head: u32) -> u32 {
{% if positions is defined %}
  let position = {{ positions.kind }}_to_i64(load_positions(head));
  let row = origin_walk(head) + position.x;
  let is_valid = position.y == 0u && position.x < u.rows && row < u.rows;
  {% if invalid is defined %}
  if (!is_valid) { store_invalid(0u, 1u); }
  {% endif %}
  return select(NO_ANGLES, row * u.columns, is_valid);
{% else %}
  return origin_walk(head) * u.columns;
{% endif %}
}

fn each(i: u32) {
  let head = i / u.steps;
  // Ahead of the rotated channels, this wraps around.
  let channel = (i - head * u.steps) * WIDTH - u.offset;
  var value = load{{ n }}_x(i);
  let angles = angles_of(head);
  if (channel < 2u * u.pairs && angles != NO_ANGLES) {
{% if not k.interleaved %}
    let is_first = channel < u.pairs;
    let partner = load{{ n }}_x(select(i - u.pairs / WIDTH, i + u.pairs / WIDTH, is_first)) * select(1.0, -1.0, is_first);
    let at = (angles + channel % u.columns) / WIDTH;
    value = value * load{{ n }}_cosines(at) + partner * load{{ n }}_sines(at);
{% elif k.width == 4 %}
    let at = angles + channel / 2u;
    let cosines = vec2(load_cosines(at), load_cosines(at + 1u));
    let sines = vec2(load_sines(at), load_sines(at + 1u));
    value = value * cosines.xxyy + value.yxwz * vec4(-1.0, 1.0, -1.0, 1.0) * sines.xxyy;
{% else %}
    let is_first = channel % 2u == 0u;
    let partner = load_x(select(i - 1u, i + 1u, is_first)) * select(1.0, -1.0, is_first);
    let at = angles + channel / 2u;
    value = value * load_cosines(at) + partner * load_sines(at);
{% endif %}
  }
  store{{ n }}_out(i, value);
}
