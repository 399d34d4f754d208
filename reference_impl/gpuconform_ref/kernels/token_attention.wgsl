{# A workgroup takes one token, up to four query heads that share a key head, and every u.parts-th chunk of the token's
   keys. A vec4 of logits has a lane for each of those heads. For each head it leaves the values' weighted
   sum, and after it the peak logit and the sum of the weights, which are relative to that peak. #}
{% set n = "4" if k.width == 4 else "" %}
alias Floats = {{ "vec4<f32>" if k.width == 4 else "f32" }};

const NO_ROW = 0xffffffffu;
// Finite, so that a hidden key gives exp(-inf) and not exp(-inf + inf).
const LOWEST = -0x1.fffffep+127f;

const SHARERS = {{ k.sharers }}u;
const CHUNK = WORKGROUP_SIZE / SHARERS;
{% set own_heads = range((k.heads + k.sharers - 1) // k.sharers) %}

{% if k.sharers > 1 %}
var<workgroup> products: array<vec4<f32>, WORKGROUP_SIZE>;
{% endif %}
var<workgroup> logits: array<vec4<f32>, CHUNK>;
var<workgroup> weights: array<array<f32, CHUNK>, 4>;
var<workgroup> rows: array<u32, CHUNK>;
var<workgroup> peaks: vec4<f32>;
var<workgroup> fading: vec4<f32>;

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

// The queries times every SHARERS-th step of a key.
fn products_at(row: u32, queries: vec4<u32>, sharer: u32) -> vec4<f32> {
  var sums = vec4<f32>();
  if (row == NO_ROW) { return sums; }
  for (var first = sharer; first < u.steps; first += SHARERS * SHARERS) {
{% for turn in range(k.sharers) %}
    {
      let wanted = first + {{ turn }}u * SHARERS;
      let step = min(wanted, u.steps - 1u);
      let key = load{{ n }}_keys(row + step);
      let terms = vec4(
  {% for head in "xyzw" %}
    {% if loop.index > k.heads %}
        0.0,
    {% else %}
        {{ "dot(key, load4_queries(queries.%s + step))" % head if k.width == 4 else "key * load_queries(queries.%s + step)" % head }},
    {% endif %}
  {% endfor %}
      );
      sums += select(vec4<f32>(), terms, {% block in_key scoped %}wanted < u.steps{% endblock %});
    }
{% endfor %}
  }
  return sums;
}

fn logits_of(row: u32, sums: vec4<f32>) -> vec4<f32> {
  if (row == NO_ROW) { return vec4(-infinity()); }
  let scaled = sums * u.gain;
{% if k.is_capped %}
  return u.cap * vec4({% for head in "xyzw" %}safe_tanh(scaled.{{ head }} / u.cap), {% endfor %});
{% else %}
  return scaled;
{% endif %}
}

fn each_group(group: u32, local: u32) {
  let part = group % u.parts;
  let teams = (u.readers + 3u) / 4u;
  let reader = group / u.parts % teams * 4u;
  let key_head = group / u.parts / teams % u.key_heads;
  let token = group / u.parts / teams / u.key_heads;
  let first_head = (token * u.key_heads + key_head) * u.readers + reader;
  let count = min(u.readers - reader, 4u);
  let queries = (first_head + min(vec4(0u, 1u, 2u, 3u), vec4(count - 1u))) * u.steps;
  let results = (u.first_part + part) * u.all_heads + first_head;
  let place = vec4<u32>(load4_places(token));
  let span = {{ "vec2(0u, u.slots)" if selected is defined else "min(place.zw, vec2(u.positions))" }};
  // To weigh the values, the threads share out the heads and the steps.
  let head = local / CHUNK * {{ own_heads | length }}u;
  // Each starts at other values, and so fetches them into the cache for the rest.
  let first_slot = local / CHUNK * (CHUNK / SHARERS);

  var peak = vec4(LOWEST);
  var totals = array<f32, {{ own_heads | length }}>();
  let first = span.x + part * CHUNK;
  // A part without keys still runs once, to leave its zeros.
  for (var start = first; start < span.y || start == first; start += u.parts * CHUNK) {
    let taken = min(max(span.y, start) - start, CHUNK);
    var row = NO_ROW;
    if (local / SHARERS < taken) { row = row_of(token, place.x, key_head, start + local / SHARERS); }
    var sums = products_at(row, queries, local % SHARERS);
    let leads = local % SHARERS == 0u;
{% if k.sharers > 1 %}
    products[local] = sums;
    workgroupBarrier();
    if (leads) { sums += {% for other in range(1, k.sharers) %}products[local + {{ other }}u]{{ ";" if loop.last else " + " }}{% endfor %} }
{% endif %}
    if (leads) { logits[local / SHARERS] = logits_of(row, sums); }
    workgroupBarrier();
    if (leads) { rows[local / SHARERS] = row; }
    if (local < CHUNK) {
      var raised = peak;
      for (var slot = 0u; slot < CHUNK; slot++) { raised = max(raised, logits[slot]); }
      let own = exp(logits[local] - raised);
{% for head in range(k.heads) %}
      weights[{{ head }}][local] = own[{{ head }}];
{% endfor %}
      if (local == 0u) {
        peaks = raised;
        fading = exp(peak - raised);
      }
      peak = raised;
    }
    workgroupBarrier();
    for (var step = local % CHUNK; step < u.steps && head < count; step += CHUNK) {
      var weighted = array<Floats, {{ own_heads | length }}>();
      var added = array<f32, {{ own_heads | length }}>();
      for (var batch = 0u; batch < {{ "CHUNK" if k.sharers > 1 else "taken" }}; batch += SHARERS) {
{% for turn in range(k.sharers) %}
        {
          let slot = (batch + first_slot) % CHUNK + {{ turn }}u;
          // Without a branch, several loads are under way at once.
          let at = rows[slot];
          let value = select(Floats(), load{{ n }}_values(select(0u, at, at != NO_ROW) + step), {% block in_chunk scoped %}at != NO_ROW{% endblock %});
  {% for own in own_heads %}
          added[{{ own }}] += weights[head + {{ own }}u][slot];
          weighted[{{ own }}] += weights[head + {{ own }}u][slot] * value;
  {% endfor %}
        }
{% endfor %}
      }
{% for own in own_heads %}
      if (head + {{ own }}u < count) {
        let at = (results + head + {{ own }}u) * u.pitch + step;
        let faded = fading[head + {{ own }}u];
        if (step == 0u) { totals[{{ own }}] = totals[{{ own }}] * faded + added[{{ own }}]; }
        if (start != first) { weighted[{{ own }}] += faded * load{{ n }}_parts(at); }
        store{{ n }}_parts(at, weighted[{{ own }}]);
      }
{% endfor %}
    }
  }
{% for own in own_heads %}
  if (local % CHUNK == 0u && head + {{ own }}u < count) {
    let at = (results + head + {{ own }}u) * u.pitch + u.steps;
  {% if k.width == 4 %}
    store4_parts(at, vec4(peaks[head + {{ own }}u], totals[{{ own }}], 0.0, 0.0));
  {% else %}
    store_parts(at, peaks[head + {{ own }}u]);
    store_parts(at + 1u, totals[{{ own }}]);
  {% endif %}
  }
{% endfor %}
}
