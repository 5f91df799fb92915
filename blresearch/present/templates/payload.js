// The page's data, which document.py wrote.
const payload = JSON.parse(document.getElementById("payload").textContent);

function bytesOf(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return bytes;
}

// A copy of part of the data, with each reference replaced by the array that it stands for.
function unpooled(value) {
  return JSON.parse(JSON.stringify(value), (_, part) => (part?.pooled === undefined ? part : structuredClone(payload.pool[part.pooled])));
}

// A `SparseMatrix`, row after row in one array.
function exact(reference) {
  const packed = payload.pool[reference.pooled];
  if (!packed.cells) {
    const [mask, values] = [bytesOf(packed.mask), new Float64Array(bytesOf(packed.values).buffer)];
    packed.cells = new Float64Array(packed.size).fill(packed.blank ? NaN : 0);
    for (let at = 0, next = 0; at < packed.size; at++) if ((mask[at >> 3] >> (at & 7)) & 1) packed.cells[at] = values[next++];
  }
  return packed.cells;
}
