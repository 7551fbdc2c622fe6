import { z } from 'zod';
import { SingleFlight } from '../../single-flight.js';
import { denied } from '../problems.js';
import { urlPath, type Answer, type Call, type KvHttp } from './http.js';
import { readCredential, type Login } from './settings.js';

const granted = z.object({
  auth: z.object({ client_token: z.string(), lease_duration: z.number(), renewable: z.boolean() }),
});
const lookedUp = z.object({ data: z.object({ ttl: z.number(), renewable: z.boolean().default(false) }) });

const LOOK_UP: Call = { path: 'auth/token/lookup-self' };
const RENEW: Call = { path: 'auth/token/renew-self', body: {} };
const SOONEST_RENEWAL_MS = 500;
const LATEST_RENEWAL_MS = 3_600_000;
const RENEWAL_RETRY_MS = 5_000;

/** Holds a token: renews it at half its life, and replaces it when the server refuses it. */
export class Session {
  readonly #http: KvHttp;
  readonly #login: Login;
  readonly #logins = new SingleFlight<string>();
  readonly #checks = new SingleFlight<boolean>();
  #token: string | undefined;
  #renewal: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(http: KvHttp, login: Login) {
    this.#http = http;
    this.#login = login;
  }

  /** A 403 that comes back is the policy's doing: a dead token is replaced once, and then throws. */
  async send(call: Call): Promise<Answer> {
    const token = await this.#current();
    const answer = await this.#http.send(call, token);
    if (answer.status !== 403 || (await this.#isAlive(token))) return answer;

    if (this.#token === token) this.#token = undefined;
    const fresh = await this.#current();
    if (fresh !== token) {
      // A refused call changed nothing, so a write is safe to send again.
      const second = await this.#http.send(call, fresh);
      if (second.status !== 403 || this.#login.method !== 'token' || (await this.#isAlive(fresh))) return second;
    }
    const source = this.#login.method === 'token' ? this.#login.token.name : 'its login';
    throw denied(
      `${this.#http.store} refuses the token from ${source}: it is wrong, expired or revoked, ` +
        'or it has neither the default policy nor one for this path.',
      `Put a valid token in ${source}, then start again.`,
    );
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#renewal);
  }

  #isAlive(token: string): Promise<boolean> {
    return this.#checks.share(token, async () => (await this.#http.send(LOOK_UP, token)).status === 200);
  }

  async #current(): Promise<string> {
    const login = this.#login;
    if (login.method !== 'token') return this.#token ?? this.#logins.share('', () => this.#logIn(login));
    const token = readCredential(login.token);
    if (token !== this.#token) {
      this.#token = token;
      this.#schedule(token, LOOK_UP, 0);
    }
    return token;
  }

  async #logIn(login: Exclude<Login, { method: 'token' }>): Promise<string> {
    const body =
      login.method === 'approle'
        ? { role_id: readCredential(login.roleId), secret_id: login.secretId && readCredential(login.secretId) }
        : { role: login.role, jwt: readCredential(login.jwt) };
    const answer = await this.#http.send({ path: `auth/${urlPath(login.mount.split('/'))}/login`, body });
    const auth = granted.safeParse(answer.body).data?.auth;
    if (!auth) {
      const [name, check] =
        login.method === 'approle'
          ? ['AppRole', 'the role id, and that the secret id is not expired, used up or locked out by failed logins']
          : ['Kubernetes', `that the role ${login.role} is bound to this service account and namespace`];
      throw denied(
        `${this.#http.store} refuses the ${name} login at auth/${login.mount} (HTTP ${answer.status}).`,
        `Check that the method is enabled at that path; then ${check}.`,
      );
    }
    this.#token = auth.client_token;
    if (auth.renewable) this.#renewAtHalf(auth.client_token, auth.lease_duration);
    return auth.client_token;
  }

  #renewAtHalf(token: string, secondsLeft: number): void {
    if (secondsLeft <= 0) return;
    this.#schedule(token, RENEW, Math.min(Math.max(secondsLeft * 500, SOONEST_RENEWAL_MS), LATEST_RENEWAL_MS));
  }

  #schedule(token: string, call: Call, delayMs: number): void {
    if (this.#closed || token !== this.#token) return;
    clearTimeout(this.#renewal);
    this.#renewal = setTimeout(() => void this.#keepAlive(token, call), delayMs).unref();
  }

  /** A refusal ends the renewals, and the next call finds out and reports it. An outage only delays them. */
  async #keepAlive(token: string, call: Call): Promise<void> {
    try {
      const { body } = await this.#http.send(call, token);
      const renewed = granted.safeParse(body).data?.auth;
      const found = lookedUp.safeParse(body).data?.data;
      if (renewed?.renewable) this.#renewAtHalf(token, renewed.lease_duration);
      else if (found?.renewable) this.#renewAtHalf(token, found.ttl);
    } catch {
      this.#schedule(token, call, RENEWAL_RETRY_MS);
    }
  }
}
