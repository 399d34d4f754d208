{# Turns the folded grid into logical ids. No kernel sees the raw builtins. #}
{% set lanes = "subgroups" in k.features %}
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(
  @builtin(workgroup_id) id: vec3<u32>,
  @builtin(num_workgroups) grid: vec3<u32>,
  @builtin(local_invocation_index) local: u32,
{% if lanes %}
  @builtin(subgroup_invocation_id) lane: u32,
  @builtin(subgroup_size) lanes: u32,
{% endif %}
) {
  // The first workgroup of this dispatch, then the workgroups and the threads of the whole launch.
  let launch = vec4<u32>(u.launch);
  let group = {% block unfolded_id %}launch.x + (id.z * grid.y + id.y) * grid.x + id.x{% endblock %};
{% if spec.cooperative %}
  if (group < launch.y) { each_group(group, local{{ ", lane, lanes" if lanes }}); }
{% else %}
  let end = min((group + 1u) * u.share, launch.z);
  for (var index = group * u.share + local; index < end; index += WORKGROUP_SIZE) { each(index); }
{% endif %}
}
