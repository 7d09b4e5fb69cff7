import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;

/**
 * Passes the load generator's GET and SET commands on to BFT-SMaRt, all of a pipeline at once.
 * Its arguments are a port on loopback and the number of clients that the connections share.
 */
public final class Driver {
  private static final int FIRST_CLIENT_ID = 1001;
  private static final int BACKLOG = 1024;
  private static final int BUFFER_BYTES = 64 << 10;
  private static final int SET_ARGUMENTS = 3;

  private final Client client;
  private final DataInputStream input;
  private final OutputStream output;

  private Driver(Client client, Socket socket) throws IOException {
    socket.setTcpNoDelay(true);
    this.client = client;
    input = new DataInputStream(new BufferedInputStream(socket.getInputStream(), BUFFER_BYTES));
    output = new BufferedOutputStream(socket.getOutputStream(), BUFFER_BYTES);
  }

  static void main(String[] arguments) throws IOException {
    Client[] clients = new Client[Integer.parseInt(arguments[1])];
    for (int i = 0; i < clients.length; i++) {
      clients[i] = new Client(FIRST_CLIENT_ID + i);
    }
    int port = Integer.parseInt(arguments[0]);
    InetAddress loopback = InetAddress.getByName("127.0.0.1");
    try (ServerSocket listener = new ServerSocket(port, BACKLOG, loopback)) {
      IO.println("listening");
      for (int turn = 0; true; turn = (turn + 1) % clients.length) {
        Socket socket = listener.accept();
        Client client = clients[turn];
        Thread.ofPlatform().start(() -> serve(client, socket));
      }
    }
  }

  private static void serve(Client client, Socket socket) {
    try (socket) {
      Driver driver = new Driver(client, socket);
      while (true) {
        driver.servePipeline();
      }
    } catch (IOException | CompletionException _) {
      // The generator counts a closed connection's requests as errors, and opens another.
    }
  }

  /** The generator sends no more until it has every reply, so one thread can read and write. */
  private void servePipeline() throws IOException {
    Queue<CompletableFuture<byte[]>> replies = new ArrayDeque<>();
    do {
      boolean isWrite = readLength() == SET_ARGUMENTS;
      readString();
      byte[] key = readString();
      byte[] value = isWrite ? readString() : Operation.NOTHING;
      replies.add(client.invoke(Operation.encode(key, value))
          .thenApply(result -> encodeReply(isWrite, result)));
    } while (input.available() > 0);
    for (CompletableFuture<byte[]> reply : replies) {
      if (!reply.isDone()) {
        output.flush();
      }
      output.write(reply.join());
    }
    output.flush();
  }

  private static byte[] encodeReply(boolean isWrite, byte[] result) {
    String reply = isWrite ? "+OK" : "$-1";
    if (result.length > 0) {
      reply = "$" + result.length + "\r\n" + new String(result, StandardCharsets.ISO_8859_1);
    }
    return (reply + "\r\n").getBytes(StandardCharsets.ISO_8859_1);
  }

  /** Reads a line such as "*3" or "$16". */
  private int readLength() throws IOException {
    input.readByte();
    int length = 0;
    for (byte digit = input.readByte(); digit != '\r'; digit = input.readByte()) {
      length = 10 * length + digit - '0';
    }
    input.readByte();
    return length;
  }

  private byte[] readString() throws IOException {
    byte[] string = new byte[readLength()];
    input.readFully(string);
    input.readShort();
    return string;
  }
}
