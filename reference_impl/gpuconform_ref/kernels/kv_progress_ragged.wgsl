{% include "kernels/ragged.wgsl" %}
{% include "kernels/kv_span.wgsl" %}

fn each(token: u32) {
  let request = request_of(token);
  let past = load_pasts(request.index);
  let position = past + i32(token - request.first);
  // A request with a negative past sees nothing and writes nothing.
  let span = span_of(position, past + i32(request.length)) * i32(past >= 0);
  store4_places(token, vec4(i32(request.index), position, span));
  var slot = -1;
{% if pages is defined %}
  let page = u32(position) / u.page;
  if (past >= 0 && page < u.pages) {
    let entry = load_pages(request.index * u.pages + page);
    slot = select(-1, entry * i32(u.page) + position % i32(u.page), entry >= 0);
  }
{% endif %}
  store_slots(token, slot);
}
