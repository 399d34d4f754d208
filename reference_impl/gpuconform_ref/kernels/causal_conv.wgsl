{% include "kernels/ragged.wgsl" %}

fn each(i: u32) {
{% if k.channels_last %}
  let token = i / u.channels;
  let channel = i - token * u.channels;
  let request = request_of(token);
  let step = token - request.first;
  let state = request.index * u.channels + channel;
  let pitch = u.channels;
{% else %}
  let length = u.tokens / u.requests;
  let state = i / length;
  let step = i - state * length;
  let channel = state % u.channels;
  let pitch = 1u;
{% endif %}
  var sum = {{ "load_bias(channel)" if bias is defined else "0.0" }};
  for (var tap = 0u; tap < u.taps; tap++) {
    let back = (u.taps - 1u - tap) * u.dilation;
    var sample = 0.0;
    if (back <= step) { sample = load_x(i - back * pitch); } else { sample = load_past((state + 1u) * u.held + step - back); }
    sum += load_weight(channel * u.taps + tap) * sample;
  }
  store_out(i, sum{{ " * sigmoid(sum)" if k.silu }});
}
