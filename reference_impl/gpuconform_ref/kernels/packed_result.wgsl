// Past an edge, the last row or column is summed again, and `finish` does not store it.
fn four_from(first: u32, extent: u32) -> vec4<u32> { return min(first + vec4(0u, 1u, 2u, 3u), vec4(extent - 1u)); }

// Stores four neighbours in a row, as far as they lie inside the result.
fn finish(row: u32, first_column: u32, sums: vec4<f32>) {
  if (row >= u.m) { return; }
  for (var column = first_column; column < min(first_column + 4u, {% block stored_columns %}u.n{% endblock %}); column++) {
    store_out(row * u.n + column, sums[column - first_column]{{ " + load_bias(column)" if bias is defined }});
  }
}
