/** Lets callers that ask for the same thing at the same time share one attempt. Nothing is kept once it ends. */
export class SingleFlight<T> {
  readonly #flights = new Map<string, Promise<T>>();

  share(key: string, attempt: () => Promise<T>): Promise<T> {
    const flight = this.#flights.get(key) ?? attempt().finally(() => this.#flights.delete(key));
    this.#flights.set(key, flight);
    return flight;
  }
}
