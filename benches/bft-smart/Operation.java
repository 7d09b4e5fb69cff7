import java.nio.ByteBuffer;
import java.util.Arrays;

/** The bytes of a request to the service: a key's length, the key, and for a write its value. */
final class Operation {
  /** The reply to a write, and to a read of a missing key. No value is empty. */
  static final byte[] NOTHING = new byte[0];

  private Operation() { }

  static byte[] encode(byte[] key, byte[] value) {
    return ByteBuffer.allocate(Integer.BYTES + key.length + value.length)
        .putInt(key.length).put(key).put(value).array();
  }

  static boolean isRead(byte[] operation) {
    return keyEnd(operation) == operation.length;
  }

  /** A view of the key, which compares by its contents. */
  static ByteBuffer key(byte[] operation) {
    return ByteBuffer.wrap(operation, Integer.BYTES, keyEnd(operation) - Integer.BYTES);
  }

  static byte[] value(byte[] operation) {
    return Arrays.copyOfRange(operation, keyEnd(operation), operation.length);
  }

  private static int keyEnd(byte[] operation) {
    return Integer.BYTES + ByteBuffer.wrap(operation).getInt();
  }
}
