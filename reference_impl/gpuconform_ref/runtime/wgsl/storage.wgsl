{# Loads and stores of every dtype. For an operand x, a kernel gets
     x_t                    the type that it is computed in
     load_x(i), store_x     element i, counted row-major whatever the view's strides
     load4_x(i), store4_x   elements 4i to 4i + 3
   A cell is one entry of the bound array: an element, a vector, or a word of packed elements. #}

{% macro from_bits(dtype, bits, shift) -%}
  {% if dtype.name == "f16" -%}
    unpack2x16float({{ bits }} >> {{ shift }}).x
  {%- elif dtype.name == "bf16" -%}
    bitcast<f32>(({{ bits }} >> {{ shift }}) << 16u)
  {%- elif dtype.is_float -%}
    {{ dtype.name }}_value({{ bits }} >> {{ shift }})
  {%- elif dtype.kind == "i32" -%}
    (bitcast<i32>({{ bits }} << ({{ 32 - dtype.bits }}u - {{ shift }})) >> {{ 32 - dtype.bits }}u)
  {%- else -%}
    {{ dtype.kind }}(({{ bits }} >> {{ shift }}) & {{ 2 ** dtype.bits - 1 }}u)
  {%- endif %}
{%- endmacro %}

{% macro to_bits(dtype, value) -%}
  {% if dtype.is_float -%}
    {{ dtype.name }}_bits({{ value }})
  {%- else -%}
    (u32({{ value }}) & {{ 2 ** dtype.bits - 1 }}u)
  {%- endif %}
{%- endmacro %}

{# Runs the caller's statement on the binding that holds `cell`. #}
{% macro in_segment(x, cells) %}
  {% if x.segments == 1 %}
  {{ caller("data0_" ~ x.name ~ "[cell]") }}
  {% else %}
  switch (cell / {{ cells }}u) {
    {% for n in range(x.segments) %}
    {{ "default" if loop.last else "case %du" % n }}: { {{ caller("data%d_%s[cell %% %du]" % (n, x.name, cells)) }} }
    {% endfor %}
  }
  {% endif %}
{% endmacro %}

{% macro accessors(x, first_slot, segment_bytes) %}
{% set name, dtype, T = x.name, x.dtype, x.name ~ "_t" %}
{% set packed = dtype.bits < 32 and not x.native_f16 %}
{% set per_word = 32 // dtype.bits %}
{# Neighbouring threads write to one word, so a packed element is stored atomically. #}
{% set atomic = packed and x.writable and x.width == 1 %}
{% set element = "f16" if x.native_f16 else dtype.wgsl %}
{% if packed %}
  {% set cell_bytes = 8 if dtype.bits * x.width == 64 else 4 %}
  {% set cell_t = "vec2<u32>" if cell_bytes == 8 else "u32" %}
{% else %}
  {% set cell_bytes = dtype.bits * x.width // 8 %}
  {% set cell_t = "vec4<%s>" % element if x.width == 4 else element %}
{% endif %}
{% set cells = segment_bytes // cell_bytes %}
{% set position = name ~ "_walk(i)" if x.strided else "i" %}
{% set vector_cell = name ~ "_walk(4u * i) / 4u" if x.strided else "i" %}
alias {{ T }} = {{ dtype.wgsl }};
{% for n in range(x.segments) %}
@group(0) @binding({{ first_slot + n }}) var<storage, {{ "read_write" if x.writable else "read" }}> data{{ n }}_{{ name }}: array<{{ "atomic<u32>" if atomic else cell_t }}>;
{% endfor %}

fn cell_{{ name }}(cell: u32) -> {{ cell_t }} {
{% call(place) in_segment(x, cells) %}return {{ "atomicLoad(&%s)" % place if atomic else place }};{% endcall %}
}

{% if x.width == 4 %}
fn load4_{{ name }}(i: u32) -> vec4<{{ T }}> {
  let cell = cell_{{ name }}({{ vector_cell }});
  {% if not packed %}
  return vec4<{{ T }}>(cell);
  {% else %}
  return vec4<{{ T }}>(
    {% for lane in range(4) %}
    {{ from_bits(dtype, "cell[%d]" % (lane // 2) if cell_bytes == 8 else "cell", "%du" % (lane * dtype.bits % 32)) }},
    {% endfor %}
  );
  {% endif %}
}

fn load_{{ name }}(i: u32) -> {{ T }} { return load4_{{ name }}(i / 4u)[i % 4u]; }

  {% if x.writable %}
fn store4_{{ name }}(i: u32, value: vec4<{{ T }}>) {
  let cell = {{ vector_cell }};
    {% if packed %}
  let bits = vec4<u32>({% for lane in "xyzw" %}{{ to_bits(dtype, "value." ~ lane) }}, {% endfor %});
      {% if cell_bytes == 8 %}
  let stored = bits.xz | (bits.yw << vec2(16u));
      {% else %}
  let stored = bits.x | (bits.y << 8u) | (bits.z << 16u) | (bits.w << 24u);
      {% endif %}
    {% else %}
  let stored = {{ cell_t }}(value);
    {% endif %}
{% call(place) in_segment(x, cells) %}{{ place }} = stored;{% endcall %}
}
  {% endif %}
{% else %}
fn element_{{ name }}(at: u32) -> {{ T }} {
  {% if packed %}
  let shift = at % {{ per_word }}u * {{ dtype.bits }}u;
  return {{ from_bits(dtype, "cell_%s(at / %du)" % (name, per_word), "shift") }};
  {% else %}
  {% block load_whole_cell scoped %}
  return {{ T }}(cell_{{ name }}(at));
  {% endblock %}
  {% endif %}
}

fn load_{{ name }}(i: u32) -> {{ T }} { return element_{{ name }}({{ position }}); }

fn load4_{{ name }}(i: u32) -> vec4<{{ T }}> {
  let at = {{ name ~ "_walk4(i)" if x.strided else "4u * i + vec4(0u, 1u, 2u, 3u)" }};
  return vec4({% for lane in "xyzw" %}element_{{ name }}(at.{{ lane }}), {% endfor %});
}

  {% if x.writable %}
fn store_{{ name }}(i: u32, value: {{ T }}) {
    {% block store_element scoped %}
    {% if packed %}
  let at = {{ position }};
  let cell = at / {{ per_word }}u;
  let shift = at % {{ per_word }}u * {{ dtype.bits }}u;
  let others = ~({{ 2 ** dtype.bits - 1 }}u << shift);
  let bits = {{ to_bits(dtype, "value") }} << shift;
{% call(place) in_segment(x, cells) %}{% block clear_old_bits scoped %}atomicAnd(&{{ place }}, others);{% endblock %} atomicOr(&{{ place }}, bits);{% endcall %}
    {% else %}
  let cell = {{ position }};
{% call(place) in_segment(x, cells) %}{{ place }} = {{ element }}(value);{% endcall %}
    {% endif %}
    {% endblock %}
}

fn store4_{{ name }}(i: u32, value: vec4<{{ T }}>) {
  for (var lane = 0u; lane < 4u; lane++) { store_{{ name }}(4u * i + lane, value[lane]); }
}
  {% endif %}
{% endif %}
{% endmacro %}
