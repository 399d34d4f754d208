{# Reads block-quantised weights as the right operand. A cursor holds four columns. #}
{% with k = reader %}{% include "kernels/packed_decode.wgsl" %}{% endwith %}

alias right_cursor_t = vec4<u32>;

fn right_cursor(batch: u32, outer: u32) -> vec4<u32> { return min(outer + vec4(0u, 1u, 2u, 3u), vec4(u.columns - 1u)); }

fn right_block(columns: vec4<u32>, depth: u32) -> Block {
  // Without a branch, the loads are under way while the last step's arithmetic runs.
  let at = min(depth, u.depth - 4u);
  let block = at >> u.block_shift;
  let word = columns * (u.depth / {{ 32 // reader.bits }}u) + at / {{ 32 // reader.bits }}u;
  let scale = vec4({% for c in "xyzw" %}load_scales(columns.{{ c }} * u.blocks + block), {% endfor %});
  let decoded = transpose(mat4x4(
{% for c in "xyzw" %}
    decode(load_words(word.{{ c }}) >> (at * {{ reader.bits }}u % 32u), zero_point(columns.{{ c }}, block)),
{% endfor %}
  ));
  let gain = select(Quad(), scale, depth < u.depth);
  return Block({% for d in range(4) %}decoded[{{ d }}] * gain, {% endfor %});
}
