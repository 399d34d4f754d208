{# From the lengths of a dense batch, what `Progress` in kv_progress.py describes. #}
{% include "kernels/kv_span.wgsl" %}

// A full windowed cache drops all its slack at once.
fn evicted(total: i32) -> i32 {
  let slack = i32(u.capacity - u.window) + 1;
  let excess = total - i32(u.capacity);
  return select(0, slack * ((excess + slack - 1) / slack), u.window > 0u && excess > 0);
}

fn each(token: u32) {
  let request = token / u.steps;
  let step = i32(token - request * u.steps);
  let total = load_last_keys(request) + 1;
  let most = min(i32(u.queries), total);
  let count = {{ "load_counts(request)" if counts is defined else "most" }};
  let cached = total - min(count, i32(u.new_keys));
  let oldest = evicted(cached);
  let length = load_length(0u);
  let has_lengths = 0 < total && total <= length && length <= i32(u.length) && 0 <= count && count <= most;
  let is_valid = has_lengths && cached - oldest <= i32(u.capacity);
  if (!is_valid) { store_invalid(0u, 1u); }

  // Padding stays at the last position, which the rotary tables are sure to hold.
  let position = total - count + step;
  store4_places(token, vec4(i32(request), vec3(min(position, total - 1), span_of(position, total)) * i32(is_valid)));
  store_slots(token, select(-1, i32(request * u.capacity) + position, is_valid && step < total - cached));
  if (step == 0) {
    let next_oldest = evicted(total);
    store4_marks(request, vec4(oldest, -oldest, cached, total) * i32(is_valid));
    store4_marks(u.requests + request, vec4(0, next_oldest, total - next_oldest, 0) * i32(is_valid));
  }
}
