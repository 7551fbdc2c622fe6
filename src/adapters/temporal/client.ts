import { InterceptingCall, type Interceptor, Metadata, status } from '@grpc/grpc-js';
import {
  Connection,
  type ConnectionOptions,
  defaultGrpcRetryOptions,
  makeGrpcRetryInterceptor,
} from '@temporalio/client';

export { Client, Connection } from '@temporalio/client';

const nothing = (): void => {};

/** The library tries a call again from a timer, where a channel that was closed meanwhile would throw and end the process. */
const failOnceClosed: Interceptor = (options, nextCall) => {
  try {
    return new InterceptingCall(nextCall(options));
  } catch {
    const details = 'The connection to Temporal was closed';
    return new InterceptingCall({
      start: (_, listener) =>
        listener?.onReceiveStatus?.({ code: status.CANCELLED, details, metadata: new Metadata() }),
      sendMessageWithContext: nothing,
      sendMessage: nothing,
      startRead: nothing,
      halfClose: nothing,
      cancelWithStatus: nothing,
      getPeer: () => '',
      getAuthContext: () => null,
    });
  }
};

export function retryingConnection(options: ConnectionOptions): Connection {
  const interceptors = [makeGrpcRetryInterceptor(defaultGrpcRetryOptions()), failOnceClosed];
  return Connection.lazy({ ...options, interceptors });
}
