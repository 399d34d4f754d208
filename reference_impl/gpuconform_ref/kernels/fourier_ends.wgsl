{# How a transform reads its signal and stores its result. #}
fn times(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> { return a.x * b + a.y * vec2(-b.y, b.x); }

fn root_at(phase: u32) -> vec2<f32> {
  return vec2(load_roots(2u * phase), {{ "-" if not k.inverse }}load_roots(2u * phase + 1u));
}

fn term_at(signal: u32, n: u32) -> vec2<f32> {
  let at = signal * u.terms + n;
  let term = {{ "vec2(load_x(2u * at), load_x(2u * at + 1u))" if k.complex_input else "vec2(load_x(at), 0.0)" }};
  // In half of a spectrum, each bin stands for its mirror image too, unless it is its own.
  return term * select(2.0, 1.0, u.is_half == 0u || n == 0u || 2u * n == u.length);
}

fn finish(at: u32, sum: vec2<f32>) {
  let total = {{ "vec2(div_f32(sum.x, u.divisor), div_f32(sum.y, u.divisor))" if k.inverse else "sum" }};
{% if k.real_output %}
  store_out(at, total.x);
{% else %}
  store_out(2u * at, total.x);
  store_out(2u * at + 1u, total.y);
{% endif %}
}
