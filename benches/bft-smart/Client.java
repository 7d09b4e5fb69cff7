import bftsmart.tom.core.TOMSender;
import bftsmart.tom.core.messages.TOMMessage;
import bftsmart.tom.core.messages.TOMMessageType;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/**
 * An asynchronous client with any number of requests in flight. A result needs a quorum of equal
 * replies. A read takes the read-only shortcut first, and is ordered if the replicas disagree.
 *
 * <p>It builds on TOMSender because AsynchServiceProxy tries to deserialize every reply as a view,
 * and shares unsynchronized maps between its sending and receiving threads.
 */
final class Client extends TOMSender {
  /** How long a read waits for the replica that could break a tie, which may be dead. */
  private static final long TIE_BREAK_MS = 200;

  private final Map<Integer, Call> calls = new ConcurrentHashMap<>();
  /** Requests must leave in the order of their numbers, and never from a receiving thread. */
  private final ScheduledExecutorService sender = Executors.newSingleThreadScheduledExecutor();

  Client(int id) {
    super(id, null, null);
  }

  CompletableFuture<byte[]> invoke(byte[] operation) {
    CompletableFuture<byte[]> result = new CompletableFuture<>();
    sender.execute(() -> send(new Call(operation, !Operation.isRead(operation), result)));
    return result;
  }

  @Override
  public void replyReceived(TOMMessage reply) {
    int id = reply.getOperationId();
    Call call = calls.get(id);
    if (call == null || reply.getSession() != getSession()) {
      return;
    }
    synchronized (call) {
      byte[] content = reply.getContent();
      call.replies.put(reply.getSender(), content);
      int equal = 0;
      for (byte[] other : call.replies.values()) {
        equal += Arrays.equals(other, content) ? 1 : 0;
      }
      if (equal >= getReplyQuorum()) {
        calls.remove(id);
        call.result.complete(content);
      } else if (!call.isOrdered && call.replies.size() >= getReplyQuorum()) {
        boolean hasAll = call.replies.size() == getViewManager().getCurrentViewN();
        sender.schedule(() -> order(id), hasAll ? 0 : TIE_BREAK_MS, TimeUnit.MILLISECONDS);
      }
    }
  }

  private void order(int id) {
    Call read = calls.remove(id);
    if (read != null) {
      send(new Call(read.operation, true, read.result));
    }
  }

  private void send(Call call) {
    TOMMessageType type =
        call.isOrdered ? TOMMessageType.ORDERED_REQUEST : TOMMessageType.UNORDERED_REQUEST;
    int id = generateOperationId();
    calls.put(id, call);
    try {
      TOMulticast(call.operation, generateRequestId(type), id, type);
    } catch (RuntimeException unreachable) {
      calls.remove(id);
      call.result.completeExceptionally(unreachable);
    }
  }

  private record Call(
      byte[] operation,
      boolean isOrdered,
      CompletableFuture<byte[]> result,
      Map<Integer, byte[]> replies) {
    Call(byte[] operation, boolean isOrdered, CompletableFuture<byte[]> result) {
      this(operation, isOrdered, result, new HashMap<>());
    }
  }
}
