// Messages as they cross to Python and back: JSON and then each attachment, all with their lengths in front.

const LENGTH_BYTES = 4;

/** `attachments` are typed arrays. */
export function pack(message, attachments = []) {
  const parts = [new TextEncoder().encode(JSON.stringify(message)), ...attachments];
  const packed = new Uint8Array(parts.reduce((size, part) => size + LENGTH_BYTES + part.byteLength, 0));
  let end = 0;
  for (const { buffer, byteOffset, byteLength } of parts) {
    new DataView(packed.buffer).setUint32(end, byteLength, true);
    packed.set(new Uint8Array(buffer, byteOffset, byteLength), end + LENGTH_BYTES);
    end += LENGTH_BYTES + byteLength;
  }
  return packed.buffer;
}

/** The message, and its attachments as ArrayBuffers. */
export function unpack(packed) {
  const parts = [];
  for (let end = 0; end < packed.byteLength; ) {
    const start = end + LENGTH_BYTES;
    end = start + new DataView(packed).getUint32(end, true);
    parts.push(packed.slice(start, end));
  }
  return [JSON.parse(new TextDecoder().decode(parts[0])), parts.slice(1)];
}
