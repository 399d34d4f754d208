{% include "kernels/ragged.wgsl" %}
{% set n = "4" if k.width == 4 else "" %}
alias Columns = {{ "vec4<f32>" if k.width == 4 else "f32" }};

// `step` counts the heads of all tokens. A head keeps one share of all its rows, or one for each.
fn decayed(cell: u32, step: u32, row: u32) -> Columns {
  return load{{ n }}_state(cell){{ " * load_kept(step * u.shares + min(row, u.shares - 1u))" if kept is defined }};
}

fn each(i: u32) {
  let column = i % u.columns;
  let head = i / u.columns % u.heads;
  let request = request_at(i / u.columns / u.heads);
  let top = (i - column) * u.rows + column;
  let readers = max(u.query_heads / u.heads, 1u);
  for (var t = 0u; t < request.length; t++) {
    let token = request.first + t;
    let step = token * u.heads + head;
    let key = (token * u.key_heads + head * u.key_heads / u.heads) * u.rows;
    var update = load{{ n }}_values(step * u.columns + column);
{% if rate is defined %}
    var recalled = Columns();
    for (var row = 0u; row < u.rows; row++) { recalled += load_keys(key + row) * decayed(top + row * u.columns, step, row); }
    update = load_rate(step) * (update - recalled);
{% endif %}
{% if k.keeps_updates %}
    store{{ n }}_values(step * u.columns + column, update);
{% endif %}
    // The first reader's pass updates the state.
    for (var reader = 0u; reader < readers; reader++) {
      let query = (token * u.query_heads + head * u.query_heads / u.heads + reader) * u.rows;
      var read = Columns();
      if (reader == 0u) {
        for (var row = 0u; row < u.rows; row++) {
          let cell = top + row * u.columns;
          let value = decayed(cell, step, row) + load_keys(key + row) * update;
          store{{ n }}_state(cell, value);
          read += load_queries(query + row) * value;
{% if history is defined %}
          let slot = t + u.slots - request.length;
          if (slot < u.slots) { store{{ n }}_history(slot * u.slot_size + cell, value); }
{% endif %}
        }
      } else {
        for (var row = 0u; row < u.rows; row++) { read += load_queries(query + row) * load{{ n }}_state(top + row * u.columns); }
      }
      store{{ n }}_out((step * readers + reader) * u.columns + column, read * u.gain);
    }
  }
}
