import bftsmart.tom.MessageContext;
import bftsmart.tom.ServiceReplica;
import bftsmart.tom.server.defaultservices.DefaultRecoverable;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** One replica of a key-value store in memory. Its argument is the replica's id. */
public final class KeyValueService extends DefaultRecoverable {
  /** The latest write to each key. Unordered reads come on other threads than writes. */
  private final Map<ByteBuffer, byte[]> writes = new ConcurrentHashMap<>();
  private int leader = -1;

  private KeyValueService() { }

  static void main(String[] arguments) {
    KeyValueService service = new KeyValueService();
    new ServiceReplica(Integer.parseInt(arguments[0]), service, service);
  }

  @Override
  public byte[][] appExecuteBatch(byte[][] batch, MessageContext[] contexts, boolean isLive) {
    byte[][] replies = new byte[batch.length][];
    for (int i = 0; i < batch.length; i++) {
      replies[i] = Operation.isRead(batch[i]) ? read(batch[i]) : write(batch[i]);
    }
    if (isLive && batch.length > 0 && contexts[0].getLeader() != leader) {
      leader = contexts[0].getLeader();
      // The benchmark reads this to know which replica to kill.
      IO.println("leader " + leader);
    }
    return replies;
  }

  @Override
  public byte[] appExecuteUnordered(byte[] operation, MessageContext context) {
    return read(operation);
  }

  /** Replicas compare digests of their snapshots, so the order must not depend on the map. */
  @Override
  public byte[] getSnapshot() {
    int size = writes.values().stream().mapToInt(write -> Integer.BYTES + write.length).sum();
    ByteBuffer snapshot = ByteBuffer.allocate(size);
    writes.keySet().stream().sorted().map(writes::get)
        .forEachOrdered(write -> snapshot.putInt(write.length).put(write));
    return snapshot.array();
  }

  @Override
  public void installSnapshot(byte[] bytes) {
    writes.clear();
    ByteBuffer snapshot = ByteBuffer.wrap(bytes);
    while (snapshot.hasRemaining()) {
      byte[] operation = new byte[snapshot.getInt()];
      snapshot.get(operation);
      write(operation);
    }
  }

  private byte[] read(byte[] operation) {
    byte[] write = writes.get(Operation.key(operation));
    return write == null ? Operation.NOTHING : Operation.value(write);
  }

  private byte[] write(byte[] operation) {
    writes.put(Operation.key(operation), operation);
    return Operation.NOTHING;
  }
}
