{% set n = "4" if k.width == 4 else "" %}
alias Columns = {{ "vec4<f32>" if k.width == 4 else "f32" }};

fn decayed(cell: u32, key: u32) -> Columns { return load{{ n }}_state(cell){{ " * load_kept(key)" if kept is defined }}; }

fn each(i: u32) {
  let head = i / u.columns;
  let column = i % u.columns;
  let top = head * u.rows * u.columns + column;
  for (var t = 0u; t < u.steps; t++) {
    let step = head * u.steps + t;
    let key = step * u.rows;
    var update = load{{ n }}_values(step * u.columns + column);
{% if rate is defined %}
    var recalled = Columns();
    for (var row = 0u; row < u.rows; row++) { recalled += load_keys(key + row) * decayed(top + row * u.columns, key + row); }
    update = load_rate(step) * (update - recalled);
{% endif %}
    // The first reader's pass updates the state.
    for (var reader = 0u; reader < u.readers; reader++) {
      let query = (head * u.readers + reader) * u.steps + t;
      var read = Columns();
      if (reader == 0u) {
        for (var row = 0u; row < u.rows; row++) {
          let cell = top + row * u.columns;
          let value = decayed(cell, key + row) + load_keys(key + row) * update;
          store{{ n }}_state(cell, value);
          read += load_queries(query * u.rows + row) * value;
{% if history is defined %}
          if (t + u.slots >= u.steps) { store{{ n }}_history((t + u.slots - u.steps) * u.slot_size + cell, value); }
{% endif %}
        }
      } else {
        for (var row = 0u; row < u.rows; row++) { read += load_queries(query * u.rows + row) * load{{ n }}_state(top + row * u.columns); }
      }
      store{{ n }}_out(query * u.columns + column, read * u.gain);
    }
  }
}
