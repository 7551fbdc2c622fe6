// Go refuses a client certificate with a TLS alert, which tells the client why. Node only closes the
// connection and has no call that sends an alert, so the record is sealed here (RFC 8446, sections 5.2 and 7.3).
import { createCipheriv, createHmac, X509Certificate, type CipherGCM } from 'node:crypto';
import type { Socket } from 'node:net';
import type { Server, TLSSocket } from 'node:tls';
import { remembering } from '../data.js';

const CIPHERS: Record<string, [cipher: string, hash: string, keyBytes: number]> = {
  TLS_AES_128_GCM_SHA256: ['aes-128-gcm', 'sha256', 16],
  TLS_AES_256_GCM_SHA384: ['aes-256-gcm', 'sha384', 32],
  TLS_CHACHA20_POLY1305_SHA256: ['chacha20-poly1305', 'sha256', 32],
};
const ALERTS = { expired: 45, unknownCa: 48 };
const RECORD_HEADER = Buffer.from([23, 3, 3, 0, 3 + 16]);

/** It must be the first record under the secret, whose nonce is the IV itself. */
function sealedAlert(suite: string, secret: Buffer, alert: number): Buffer {
  const [name = '', hash = '', keyBytes = 0] = CIPHERS[suite] ?? [];
  const expand = (label: string, size: number): Buffer => {
    const info = Buffer.from([0, size, label.length, ...Buffer.from(label), 0, 1]);
    return createHmac(hash, secret).update(info).digest().subarray(0, size);
  };
  const cipher = createCipheriv(name, expand('tls13 key', keyBytes), expand('tls13 iv', 12)) as CipherGCM;
  cipher.setAAD(RECORD_HEADER);
  // Fatal, the alert, and the content type of an alert.
  return Buffer.concat([
    RECORD_HEADER,
    cipher.update(Buffer.from([2, alert, 21])),
    cipher.final(),
    cipher.getAuthTag(),
  ]);
}

const signs = remembering((pair) => {
  const [ca = '', raw = ''] = pair.split('|');
  return new X509Certificate(Buffer.from(raw, 'base64')).verify(new X509Certificate(ca).publicKey);
});

const isFrom = (accepted: readonly string[], raw: Buffer): boolean =>
  accepted.some((ca) => signs(`${ca}|${raw.toString('base64')}`));

export function alertOnRefusal(
  server: Server,
  accepted: readonly string[],
  tcpSocketFrom: (port: number | undefined) => Socket | undefined,
): void {
  server.on('keylog', (line: Buffer, socket: TLSSocket) => {
    const [label, , secret = ''] = line.toString().trim().split(' ');
    if (label !== 'SERVER_TRAFFIC_SECRET_0') return;
    socket.prependOnceListener('secure', () => {
      const { raw, valid_to: until } = socket.getPeerCertificate() ?? {};
      const alert =
        Date.parse(until) <= Date.now() ? ALERTS.expired : raw && !isFrom(accepted, raw) && ALERTS.unknownCa;
      if (alert)
        tcpSocketFrom(socket.remotePort)?.write(
          sealedAlert(socket.getCipher().standardName, Buffer.from(secret, 'hex'), alert),
        );
    });
  });
}
