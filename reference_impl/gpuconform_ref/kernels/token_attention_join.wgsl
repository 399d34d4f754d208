{# Joins what token_attention.wgsl leaves into one softmax. #}
{% set n = "4" if k.width == 4 else "" %}

// A part's peak logit, and the sum of its weights.
fn statistics(at: u32) -> vec2<f32> {
  return {{ "load4_parts(at).xy" if k.width == 4 else "vec2(load_parts(at), load_parts(at + 1u))" }};
}

fn each(i: u32) {
  let head = i / u.steps;
  // The sink is one more key, whose value is zero.
  var peak = {{ "load_sink(head)" if sink is defined else "-0x1.fffffep+127f" }};
  var total = {{ "1.0" if sink is defined else "0.0" }};
  var sum = {{ "vec4<f32>()" if k.width == 4 else "0.0" }};
  for (var part = 0u; {% block in_parts %}part < u.parts{% endblock %}; part++) {
    let first = (part * u.all_heads + head) * u.pitch;
    let own = statistics(first + u.steps);
    let raised = max(peak, own.x);
    let shares = exp(vec2(peak, own.x) - raised);
    total = shares.x * total + shares.y * own.y;
    sum = shares.x * sum + shares.y * load{{ n }}_parts(first + i - head * u.steps);
    peak = raised;
  }
  // The peak's own weight is 1, so only a token that sees no key has a smaller total.
  store{{ n }}_out(i, sum / max_f32(total, 1.0));
}
