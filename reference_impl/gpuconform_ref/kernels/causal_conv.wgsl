{# A thread takes k.width neighbours in memory, which are channels or steps. `past` is [requests, channels, u.held]. #}
{% include "kernels/ragged.wgsl" %}
{% set n = "4" if k.width == 4 else "" %}
alias Floats = {{ "vec4<f32>" if k.width == 4 else "f32" }};
const WIDTH = {{ k.width }}u;

{% if k.channels_last %}
// `weight` is [taps, channels].
fn convolved(i: u32) -> Floats {
  let pitch = u.channels / WIDTH;
  let token = i / pitch;
  let column = i - token * pitch;
  let request = request_of(token);
  let step = token - request.first;
  var sum = {{ "load%s_bias(column)" % n if bias is defined else "Floats()" }};
  for (var tap = 0u; tap < u.taps; tap++) {
    let back = (u.taps - 1u - tap) * u.dilation;
    var samples = Floats();
    if (back <= step) {
      samples = load{{ n }}_x(i - back * pitch);
    } else {
      let at = (request.index * u.channels + column * WIDTH + 1u) * u.held + step - back;
      samples = Floats({% for lane in range(k.width) %}load_past(at + {{ lane }}u * u.held), {% endfor %});
    }
    sum += load{{ n }}_weight(tap * pitch + column) * samples;
  }
  return sum;
}
{% else %}
// `weight` is [channels, taps]. The window slides back one sample at a time, so each is loaded once.
fn convolved(i: u32) -> Floats {
  let length = u.tokens / u.requests;
  let line = i * WIDTH / length;
  let step = i * WIDTH - line * length;
  let last_tap = (line % u.channels + 1u) * u.taps - 1u;
  var window = load{{ n }}_x(i);
  var sum = load_weight(last_tap) * window{{ " + load_bias(line % u.channels)" if bias is defined }};
  for (var back = 1u; back <= (u.taps - 1u) * u.dilation; back++) {
    var earlier = 0.0;
    if (back <= step) { earlier = load_x(i * WIDTH - back); } else { earlier = load_past((line + 1u) * u.held + step - back); }
    window = {{ "vec4(earlier, window.xyz)" if k.width == 4 else "earlier" }};
    if (back % u.dilation == 0u) { sum += load_weight(last_tap - back / u.dilation) * window; }
  }
  return sum;
}
{% endif %}

fn activated(x: f32) -> f32 { return x{{ " * sigmoid(x)" if k.silu }}; }

fn each(i: u32) {
  let sum = convolved(i);
  store{{ n }}_out(i, {{ "vec4(activated(sum.x), activated(sum.y), activated(sum.z), activated(sum.w))" if k.width == 4 else "activated(sum)" }});
}
