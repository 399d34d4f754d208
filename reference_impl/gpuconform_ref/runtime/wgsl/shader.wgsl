{# The frame of every shader: uniforms, storage accessors, the kernel, then the entry point. #}
{% import "runtime/wgsl/storage.wgsl" as storage %}
{% for directive in directives %}
enable {{ directive }};
{% endfor %}
{% if "subgroupMatrix" in k.features %}
diagnostic(off, chromium.subgroup_matrix_uniformity);
{% endif %}

const WORKGROUP_SIZE = {{ spec.workgroup_size }}u;

// Each of `axes` is an extent and a stride, innermost first.
struct Walk { offset: u32, rank: u32, @align(16) axes: array<vec4<u32>, {{ MAX_AXES }}> }

struct Uniforms {
{% for name, form in spec.uniforms %}
  @align(16) {{ name }}: {{ form.split()[0] }},
{% endfor %}
}
@group(0) @binding(0) var<uniform> u: Uniforms;

{% for name, form in spec.uniforms if form.startswith("Walk") %}
{% set _, rank, fours = form.split() %}
fn {{ name }}(index: u32) -> u32 {
  var rest = index;
  var position = u.{{ name }}.offset;
  {# A loop takes a software driver several times as long, to compile and to run. #}
  {% set outermost = "u.%s.rank - 1u" % name if rank == "any" else rank | int - 1 %}
  {% for axis in (["axis"] if rank == "any" else range(outermost)) %}
  {{ "for (var axis = 0u; axis < %s; axis++) " % outermost if rank == "any" }}{
    let step = u.{{ name }}.axes[{{ axis }}];
    let outer = rest / step.x;
    position += (rest - outer * step.x) * step.y;
    rest = outer;
  }
  {% endfor %}
  return position + rest * u.{{ name }}.axes[{{ outermost }}].y;
}

{# The positions of elements 4i to 4i + 3, which are all the same, evenly spaced, or scattered. #}
fn {{ name }}4(i: u32) -> vec4<u32> {
  {% if fours == "scattered" %}
  return vec4({% for lane in range(4) %}{{ name }}(4u * i + {{ lane }}u), {% endfor %});
  {% elif fours == "even" %}
  return {{ name }}(4u * i) + vec4(0u, 1u, 2u, 3u) * u.{{ name }}.axes[0].y;
  {% else %}
  return vec4({{ name }}(4u * i));
  {% endif %}
}

{% endfor %}
{% set slot = namespace(next=1) %}
{% for operand in spec.operands %}
{{ storage.accessors(operand, slot.next, spec.segment_bytes) }}
{% set slot.next = slot.next + operand.segments %}
{% endfor %}

{% include k.folder ~ "/" ~ k.template %}

{% include "runtime/wgsl/prologue.wgsl" %}
