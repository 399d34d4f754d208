{# One pass of Stockham's algorithm: it joins transforms of length `u.done`, RADIX at a time. #}
{% include "kernels/fourier_ends.wgsl" %}
const RADIX = {{ k.radix }}u;

fn each(i: u32) {
  let apart = u.length / RADIX;
  let signal = i / apart;
  let first = i - signal * apart;
  let bin = first % u.done;
  let phase = bin * (apart / u.done);
{% for r in range(k.radix) %}
  let n{{ r }} = first + {{ r }}u * apart;
  let term{{ r }} = select(vec2(0.0), term_at(signal, min(n{{ r }}, u.terms - 1u)), n{{ r }} < u.terms);
  let turned{{ r }} = {{ "times(term%d, root_at(%du * phase))" % (r, r) if r else "term0" }};
{% endfor %}
{% for s in range(k.radix) %}
  let to{{ s }} = (first - bin) * RADIX + bin + {{ s }}u * u.done;
  let sum{{ s }} = turned0{% for r in range(1, k.radix) %} + times(turned{{ r }}, vec2{{ k.root(r * s) }}){% endfor %};
  if (to{{ s }} < u.bins) { finish(signal * u.bins + to{{ s }}, sum{{ s }}); }
{% endfor %}
}
