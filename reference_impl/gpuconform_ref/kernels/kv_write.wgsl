{# Writes each token's key and value to its slot, which is entry × u.page + position. -1 is no slot. #}
{% set n = "4" if k.width == 4 else "" %}
fn each(i: u32) {
  let row = i / u.steps;
  let slot = u32(load_slots(row / u.heads));
  if (slot >= u.slots) { return; }
  let strides = vec4<u32>(u.strides);
  let at = slot / u.page * strides.x + slot % u.page * strides.y + row % u.heads * strides.z + i % u.steps;
  store{{ n }}_keys(at, load{{ n }}_new_keys(i));
  store{{ n }}_values(at, load{{ n }}_new_values(i));
}
