{% include "kernels/ragged.wgsl" %}

// The thread of a token walks back from it, and leaves the mix of each n-gram that ends there.
fn each(token: u32) {
  let request = request_of(token);
  let step = token - request.first;
  let filler = load_filler(0u);
  var mixed = mul_{{ ids.kind }}(load_ids(token), load_multipliers(0u));
  var is_cut = false;
  for (var back = 1u; back <= u.held; back++) {
    let in_past = (request.index + 1u) * u.held + step - back;
    var id = filler;
    if (back <= step) {
      id = load_ids(token - back);
{% if segments is defined %}
      is_cut = is_cut || load_segments(token - back) != load_segments(token);
{% endif %}
    } else {
      id = load_past(in_past);
{% if past_segments is defined %}
      is_cut = is_cut || load_past_segments(in_past) != load_segments(token);
{% endif %}
    }
    is_cut = is_cut || (u.filler_cuts != 0u && equal_{{ ids.kind }}(id, filler));
    mixed ^= mul_{{ ids.kind }}(select(id, filler, is_cut), load_multipliers(back));
    store_out(token * u.held + back - 1u, mixed);
  }
}
