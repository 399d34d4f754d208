{# A workgroup takes one token, up to four query heads that share a key head, and every u.parts-th chunk of the token's
   keys. A vec4 of logits or weights has a lane for each of those heads. For each head it leaves the values' weighted
   sum, and after it the peak logit and the sum of the weights, which are relative to that peak. #}
{% set n = "4" if k.width == 4 else "" %}
alias Floats = {{ "vec4<f32>" if k.width == 4 else "f32" }};

const NO_ROW = 0xffffffffu;
// Finite, so that a hidden key gives exp(-inf) and not exp(-inf + inf).
const LOWEST = -0x1.fffffep+127f;

var<workgroup> logits: array<vec4<f32>, WORKGROUP_SIZE>;
var<workgroup> weights: array<vec4<f32>, WORKGROUP_SIZE>;
var<workgroup> rows: array<u32, WORKGROUP_SIZE>;

// Where a key and its value start, counted in Floats.
fn row_of(token: u32, request: u32, key_head: u32, slot: u32) -> u32 {
  var position = {{ "u32(load_selected(token * u.slots + slot))" if selected is defined else "slot" }};
  if (position >= u.positions) { return NO_ROW; }
{% if pages is defined %}
  let entry = u32(load_pages(request * (u.positions / u.page) + position / u.page));
  position %= u.page;
{% else %}
  let entry = request;
{% endif %}
  let strides = vec4<u32>(u.strides);
  return select(NO_ROW, entry * strides.x + position * strides.y + key_head * strides.z, entry < u.entries);
}

fn logits_at(row: u32, queries: vec4<u32>) -> vec4<f32> {
  if (row == NO_ROW) { return vec4(-infinity()); }
  var sums = vec4<f32>();
  for (var step = 0u; {% block in_key %}step < u.steps{% endblock %}; step++) {
    let key = load{{ n }}_keys(row + step);
    sums += vec4(
{% for head in "xyzw" %}
  {% if loop.index > k.heads %}
      0.0,
  {% else %}
      {{ "dot(key, load4_queries(queries.%s + step))" % head if k.width == 4 else "key * load_queries(queries.%s + step)" % head }},
  {% endif %}
{% endfor %}
    );
  }
  sums *= u.gain;
{% if k.is_capped %}
  return u.cap * vec4({% for head in "xyzw" %}safe_tanh(sums.{{ head }} / u.cap), {% endfor %});
{% else %}
  return sums;
{% endif %}
}

fn each_group(group: u32, local: u32) {
  let part = group % u.parts;
  let teams = (u.readers + 3u) / 4u;
  let reader = group / u.parts % teams * 4u;
  let key_head = group / u.parts / teams % u.key_heads;
  let token = group / u.parts / teams / u.key_heads;
  let heads = (token * u.key_heads + key_head) * u.readers + min(reader + vec4(0u, 1u, 2u, 3u), vec4(u.readers - 1u));
  let count = min(u.readers - reader, 4u);
  let results = ((u.first_part + part) * u.all_heads + heads) * u.pitch;
  let place = vec4<u32>(load4_places(token));
  let span = {{ "vec2(0u, u.slots)" if selected is defined else "min(place.zw, vec2(u.positions))" }};

  var peak = vec4(LOWEST);
  var total = vec4<f32>();
  let first = span.x + part * WORKGROUP_SIZE;
  // A part without keys still runs once, to leave its zeros.
  for (var start = first; start < span.y || start == first; start += u.parts * WORKGROUP_SIZE) {
    let taken = min(max(span.y, start) - start, WORKGROUP_SIZE);
    var row = NO_ROW;
    if (local < taken) { row = row_of(token, place.x, key_head, start + local); }
    let own = logits_at(row, heads * u.steps);
    logits[local] = own;
    workgroupBarrier();
    var raised = peak;
    for (var slot = 0u; slot < taken; slot++) { raised = max(raised, logits[slot]); }
    weights[local] = exp(own - raised);
    rows[local] = row;
    workgroupBarrier();
    let faded = exp(peak - raised);
    peak = raised;
    for (var step = local; step < u.steps; step += WORKGROUP_SIZE) {
      var sums = array<Floats, {{ k.heads }}>();
      var added = vec4<f32>();
      for (var slot = 0u; {% block in_chunk %}slot < taken{% endblock %}; slot++) {
        // Without a branch, several loads are under way at once.
        let at = rows[slot];
        let value = select(Floats(), load{{ n }}_values(select(0u, at, at != NO_ROW) + step), at != NO_ROW);
        let weight = weights[slot];
        added += weight;
{% for head in range(k.heads) %}
        sums[{{ head }}] += weight[{{ head }}] * value;
{% endfor %}
      }
      if (step == 0u) { total = total * faded + added; }
{% for head in range(k.heads) %}
      if ({{ head }}u < count) {
        let at = results[{{ head }}] + step;
        if (start != first) { sums[{{ head }}] += faded[{{ head }}] * load{{ n }}_parts(at); }
        store{{ n }}_parts(at, sums[{{ head }}]);
      }
{% endfor %}
    }
  }
  if (local == 0u) {
    for (var head = 0u; head < count; head++) {
{% if k.width == 4 %}
      store4_parts(results[head] + u.steps, vec4(peak[head], total[head], 0.0, 0.0));
{% else %}
      store_parts(results[head] + u.steps, peak[head]);
      store_parts(results[head] + u.steps + 1u, total[head]);
{% endif %}
    }
  }
}
