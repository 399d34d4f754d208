{# The frame of every shader: uniforms, storage accessors, the kernel, then the entry point. #}
{% import "runtime/wgsl/storage.wgsl" as storage %}
{% for directive in directives %}
enable {{ directive }};
{% endfor %}
{% if "subgroupMatrix" in k.features %}
diagnostic(off, chromium.subgroup_matrix_uniformity);
{% endif %}

const WORKGROUP_SIZE = {{ k.workgroup_size }}u;

// Each of `axes` is an extent and a stride, innermost first.
struct Walk { offset: u32, rank: u32, @align(16) axes: array<vec4<u32>, {{ MAX_AXES }}> }

struct Uniforms {
{% for name, type in spec.uniforms %}
  @align(16) {{ name }}: {{ type }},
{% endfor %}
}
@group(0) @binding(0) var<uniform> u: Uniforms;

{% for name, type in spec.uniforms if type == "Walk" %}
fn {{ name }}(index: u32) -> u32 {
  var rest = index;
  var position = u.{{ name }}.offset;
  let outermost = u.{{ name }}.rank - 1u;
  for (var axis = 0u; axis < outermost; axis++) {
    let step = u.{{ name }}.axes[axis];
    let outer = rest / step.x;
    position += (rest - outer * step.x) * step.y;
    rest = outer;
  }
  return position + rest * u.{{ name }}.axes[outermost].y;
}

{% endfor %}
{% set slot = namespace(next=1) %}
{% for operand in spec.operands %}
{{ storage.accessors(operand, slot.next, spec.segment_bytes) }}
{% set slot.next = slot.next + operand.segments %}
{% endfor %}

{% include k.folder ~ "/" ~ k.template %}

{% include "runtime/wgsl/prologue.wgsl" %}
