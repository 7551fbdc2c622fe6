import { expect, test } from '@jest/globals';
import { kvSettings } from '../../../src/adapters/store/kv/settings.js';

const settingsOf = (BAO_ADDR: string, allow?: string) => () =>
  kvSettings({ BAO_ADDR, BAO_TOKEN: 'token', FIRSTBOOT_ALLOW_HTTP_STORE: allow });

test.each(['http://bao.example.com:8200', 'HTTP://192.0.2.1', 'http://127.0.0.1.example.com', 'http://[2001:db8::1]'])(
  '%s is refused until the setting allows it',
  (address) => {
    expect(settingsOf(address)).toThrow(
      /StoreMisconfigured: BAO_ADDR is .* unencrypted.*FIRSTBOOT_ALLOW_HTTP_STORE=true/s,
    );
    expect(settingsOf(address, 'yes')).toThrow('must be true or false');
    expect(settingsOf(address, 'true')).not.toThrow();
  },
);

test.each(['https://bao.example.com', 'http://localhost:8200', 'http://127.8.0.1', 'http://[::1]:8200'])(
  '%s needs no setting',
  (address) => expect(settingsOf(address)).not.toThrow(),
);
