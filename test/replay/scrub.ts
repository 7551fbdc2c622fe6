const PATH = /(?:file:\/\/)?\/(?:tmp|home|Users|root|work|var|private)\/[^\s"\\):]*/g;

/** A history or a record without the name or the paths of the machine that recorded it. */
export function anonymous(value: unknown, key = ''): unknown {
  if (Array.isArray(value)) return value.map((item) => anonymous(item));
  if (typeof value === 'object' && value !== null) {
    const fields = Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, anonymous(inner, name)]));
    // A sticky queue is named after its worker.
    return 'normalName' in fields ? { ...fields, name: 'sticky' } : fields;
  }
  if (typeof value !== 'string') return value;
  if (/identity$|^startedBy$/i.test(key)) return 'recorder';
  if (key === 'stackTrace') return '';
  if (key !== 'data') return value.replace(PATH, '/path');
  return Buffer.from(Buffer.from(value, 'base64').toString('latin1').replace(PATH, '/path'), 'latin1').toString(
    'base64',
  );
}
