{# What the kernels on a ragged batch share. `bounds` has the first token of each request, and then the end of the
   last. Bounds that are out of order or out of range give meaningless results, but no stray access.
   Without them, all requests have one length. #}
struct Request { index: u32, first: u32, length: u32 }

{% if bounds is defined %}
fn bound(n: u32) -> u32 { return u32(clamp(load_bounds(n), 0, i32(u.tokens))); }
{% else %}
fn bound(n: u32) -> u32 { return n * (u.tokens / u.requests); }
{% endif %}

fn request_at(index: u32) -> Request {
  let first = bound(index);
  return Request(index, first, max(bound(index + 1u), first) - first);
}

fn request_of(token: u32) -> Request {
  var low = 0u;
  var high = u.requests;
  while (high - low > 1u) {
    let middle = (low + high) / 2u;
    if (bound(middle) <= token) { low = middle; } else { high = middle; }
  }
  let found = request_at(low);
  return Request(low, min(found.first, token), found.length);
}
