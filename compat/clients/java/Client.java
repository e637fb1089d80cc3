import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.config.DefaultDriverOption;
import com.datastax.oss.driver.api.core.config.DriverConfigLoader;
import com.datastax.oss.driver.api.core.type.UserDefinedType;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.Map;
import java.util.Scanner;
import java.util.Set;
import java.util.StringJoiner;
import java.util.stream.Collectors;

/** The Java driver, as ../README.md describes. */
public final class Client {
  public static void main(String[] arguments) {
    var config =
        DriverConfigLoader.programmaticBuilder()
            .withString(DefaultDriverOption.REQUEST_CONSISTENCY, "QUORUM")
            .withInt(DefaultDriverOption.REQUEST_PAGE_SIZE, 10)
            .withDuration(DefaultDriverOption.REQUEST_TIMEOUT, Duration.ofSeconds(60));
    var builder =
        CqlSession.builder()
            .addContactPoint(new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1])))
            .withLocalDatacenter("datacenter1")
            .withConfigLoader(config.build());
    try (var session = builder.build();
        var lines = new Scanner(System.in)) {
      while (lines.hasNextLine()) {
        try {
          System.out.println(answer(session, lines.nextLine()));
        } catch (RuntimeException error) {
          System.out.println("error " + error.toString().replace('\n', ' '));
        }
      }
    }
  }

  private static String answer(CqlSession session, String line) {
    var words = line.split(" ");
    switch (words[0]) {
      case "cql":
        var agreed = session.execute(line.substring(4)).getExecutionInfo().isSchemaInAgreement();
        return agreed ? "done" : "error the schema is not agreed";
      case "put":
        return put(session, words[1], Integer.parseInt(words[2]), Integer.parseInt(words[3]));
      case "scan":
        return scan(session, words[1], Integer.parseInt(words[2]));
      default:
        var keyspace = session.getMetadata().getKeyspace(words[1]).orElseThrow();
        var columns = keyspace.getTable(words[2]).orElseThrow().getColumns().keySet();
        return columns.stream().map(Object::toString).sorted().collect(Collectors.joining(","));
    }
  }

  private static String put(CqlSession session, String table, int k, int c) {
    var insert =
        session.prepare(
            "INSERT INTO " + table + " (k, c, tags, scores, home) VALUES (?, ?, ?, ?, ?)");
    var home = (UserDefinedType) insert.getVariableDefinitions().get("home").getType();
    var bound = insert.bind(k, c, Set.of("a", "b"), Map.of("x", c), home.newValue(c));
    var coordinator = session.execute(bound).getExecutionInfo().getCoordinator();
    return ((InetSocketAddress) coordinator.getEndPoint().resolve()).getAddress().getHostAddress();
  }

  private static String scan(CqlSession session, String table, int k) {
    var result = session.execute(session.prepare("SELECT * FROM " + table + " WHERE k = ?").bind(k));
    var rows = new StringJoiner(" ");
    for (var row : result) {
      rows.add(
          String.format(
              "%d/%s/%d/%d",
              row.getInt("c"),
              String.join(",", row.getSet("tags", String.class)),
              row.getMap("scores", String.class, Integer.class).get("x"),
              row.getUdtValue("home").getInt("floor")));
    }
    var columns = new StringJoiner(",");
    result.getColumnDefinitions().forEach(column -> columns.add(column.getName().toString()));
    return result.getExecutionInfos().size() + " " + columns + " " + rows;
  }
}
