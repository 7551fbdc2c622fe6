// Go refuses an expired client certificate with a TLS alert, which tells the client why. Node only closes the
// connection and has no call that sends an alert, so the record is sealed here (RFC 8446, sections 5.2 and 7.3).
import { createCipheriv, createHmac, type CipherGCM } from 'node:crypto';
import type { Socket } from 'node:net';
import type { Server, TLSSocket } from 'node:tls';

const CIPHERS: Record<string, [cipher: string, hash: string, keyBytes: number]> = {
  TLS_AES_128_GCM_SHA256: ['aes-128-gcm', 'sha256', 16],
  TLS_AES_256_GCM_SHA384: ['aes-256-gcm', 'sha384', 32],
  TLS_CHACHA20_POLY1305_SHA256: ['chacha20-poly1305', 'sha256', 32],
};
/** Fatal, certificate_expired, and the content type of an alert. */
const ALERT = Buffer.from([2, 45, 21]);
const RECORD_HEADER = Buffer.from([23, 3, 3, 0, ALERT.length + 16]);

/** It must be the first record under the secret, whose nonce is the IV itself. */
function sealedAlert(suite: string, secret: Buffer): Buffer {
  const [name = '', hash = '', keyBytes = 0] = CIPHERS[suite] ?? [];
  const expand = (label: string, size: number): Buffer => {
    const info = Buffer.from([0, size, label.length, ...Buffer.from(label), 0, 1]);
    return createHmac(hash, secret).update(info).digest().subarray(0, size);
  };
  const cipher = createCipheriv(name, expand('tls13 key', keyBytes), expand('tls13 iv', 12)) as CipherGCM;
  cipher.setAAD(RECORD_HEADER);
  return Buffer.concat([RECORD_HEADER, cipher.update(ALERT), cipher.final(), cipher.getAuthTag()]);
}

export function alertOnExpiry(server: Server, tcpSocketFrom: (port: number | undefined) => Socket | undefined): void {
  server.on('keylog', (line: Buffer, socket: TLSSocket) => {
    const [label, , secret = ''] = line.toString().trim().split(' ');
    if (label !== 'SERVER_TRAFFIC_SECRET_0') return;
    socket.prependOnceListener('secure', () => {
      if (!(Date.parse(socket.getPeerCertificate()?.valid_to ?? '') <= Date.now())) return;
      tcpSocketFrom(socket.remotePort)?.write(sealedAlert(socket.getCipher().standardName, Buffer.from(secret, 'hex')));
    });
  });
}
