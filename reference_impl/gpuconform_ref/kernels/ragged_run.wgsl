{% include "kernels/ragged.wgsl" %}
{% set n = "4" if k.width == 4 else "" %}

// out is [u.requests, u.count, u.inner] and past is [u.requests, u.capacity, u.inner], in runs of k.width.
fn each(i: u32) {
  let row = i / u.inner;
  let column = i - row * u.inner;
  let request = request_at(row / u.count);
  let taken = i32(row - request.index * u.count);
  let held = {{ "clamp(load_held(request.index), 0, i32(u.capacity))" if held is defined else "i32(u.capacity)" }};
  let at = taken + {{ "load_first(request.index)" if first is defined else "i32(request.length)" }};
  var value = {{ "vec4<out_t>" if k.width == 4 else "out_t" }}();
  if (at >= 0 && at < held + i32(request.length){{ " && taken < load_limit(request.index)" if limit is defined }}) {
    if (at >= held) {
      value = load{{ n }}_tokens((request.first + u32(at - held)) * u.inner + column);
{% if past is defined %}
    } else {
      value = load{{ n }}_past((request.index * u.capacity + u32(at)) * u.inner + column);
{% endif %}
    }
  }
  store{{ n }}_out(i, value);
}
