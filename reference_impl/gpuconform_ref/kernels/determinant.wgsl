// A thread eliminates one matrix of `work` in place.
fn each(i: u32) {
  let n = u.side;
  let end = (i + 1u) * n * n;
  var product = 1.0;
  for (var column = 0u; column < n; column++) {
    let diagonal = i * n * n + column * n + column;
    var largest = diagonal;
    for (var row = diagonal + n; row < end; row += n) {
      if (abs(load_work(row)) > abs(load_work(largest))) { largest = row; }
    }
    let pivot = load_work(largest);
    product *= select(-pivot, pivot, largest == diagonal);
    if (pivot == 0.0) { break; }
    for (var j = 0u; j < n - column; j++) {
      let displaced = load_work(diagonal + j);
      store_work(diagonal + j, load_work(largest + j));
      store_work(largest + j, displaced);
    }
    for (var row = diagonal + n; row < end; row += n) {
      let factor = div_f32(load_work(row), pivot);
      for (var j = 1u; j < n - column; j++) {
        store_work(row + j, load_work(row + j) - factor * load_work(diagonal + j));
      }
    }
  }
  store_out(i, product);
}
