import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/**
 * outbox from JDBC. The one argument is a URL, such as
 * jdbc:postgresql://localhost/shop?user=shop. Behind PgBouncer before 1.21, add prepareThreshold=0.
 *
 * <p>setString() sends varchar, which the server never turns into jsonb, uuid or interval by
 * itself: each such parameter needs its cast.
 */
public final class WithJdbc {
  private static final Map<String, Integer> HTTP_STATUS =
      Map.of("OB001", 422, "OB002", 409, "OB003", 412, "OB005", 409, "OB006", 409,
          "22004", 400, "22023", 400, "54000", 413);
  private static final String UNIQUE_VIOLATION = "23505";

  private final Connection db;

  private WithJdbc(Connection db) {
    this.db = db;
  }

  /** A SELECT returns a row even when it is run for its effect, so executeUpdate() would throw. */
  private ResultSet query(String sql, Object... arguments) throws SQLException {
    PreparedStatement statement = db.prepareStatement(sql);
    statement.closeOnCompletion();
    for (int i = 0; i < arguments.length; i++) {
      statement.setObject(i + 1, arguments[i]);
    }
    return statement.executeQuery();
  }

  private String value(String sql, Object... arguments) throws SQLException {
    try (ResultSet row = query(sql, arguments)) {
      row.next();
      return row.getString(1);
    }
  }

  private void placeOrder(int order, String itemsJson) throws SQLException {
    value("SELECT outbox.publish('order.placed', ?::jsonb, key => ?)", itemsJson, "" + order);
    value("INSERT INTO orders VALUES (?) RETURNING id", order);
    db.commit();
  }

  private String charge(String key, int amount) throws SQLException {
    String balance;
    try (ResultSet claim = query(
        "SELECT is_new, result->>'balance' FROM outbox.claim('charges', ?, ?::jsonb)",
        key, "{\"amount\": " + amount + "}")) {
      claim.next();
      if (claim.getBoolean(1)) {
        balance = value("UPDATE account SET balance = balance - ? RETURNING balance", amount);
        value("SELECT outbox.complete('charges', ?, ?::jsonb)",
            key, "{\"balance\": " + balance + "}");
      } else {
        balance = claim.getString(2);
      }
    }
    db.commit();
    return balance;
  }

  private void ship(Duration lease) throws SQLException {
    // The lease and each ack commit by themselves.
    db.setAutoCommit(true);
    try (ResultSet event = query(
        "SELECT *, ARRAY(SELECT jsonb_array_elements_text(payload)) AS items"
            + " FROM outbox.lease('shipping', duration => ?::interval)", lease.toString())) {
      while (event.next()) {
        String items = String.join(", ", (String[]) event.getArray("items").getArray());
        System.out.printf("shipping order %s: %s%n", event.getString("key"), items);
        UUID[] ids = {event.getObject("id", UUID.class)};
        value("SELECT outbox.ack(?::uuid, ?)",
            event.getString("delivery_id"), db.createArrayOf("uuid", ids));
      }
    }
  }

  private void run() throws SQLException {
    // Otherwise a claim would commit alone, and get OB004.
    db.setAutoCommit(false);
    for (String items : List.of("[\"tea\", \"cup\"]", "[\"pot\"]")) {
      try {
        placeOrder(1, items);
        System.out.println("order 1 placed");
      } catch (SQLException error) {
        db.rollback();
        if (!UNIQUE_VIOLATION.equals(error.getSQLState())) {
          throw error;
        }
        System.out.println("order 1 rolled back");
      }
    }

    for (Map.Entry<String, Integer> request : List.of(Map.entry("a", 30), Map.entry("b", 5),
        Map.entry("a", 30), Map.entry("a", 31), Map.entry("", 1))) {
      System.out.printf("charge '%s' of %d: ", request.getKey(), request.getValue());
      try {
        System.out.println("balance " + charge(request.getKey(), request.getValue()));
      } catch (SQLException error) {
        db.rollback();
        System.out.println("HTTP " + HTTP_STATUS.getOrDefault(error.getSQLState(), 500));
      }
    }

    ship(Duration.ofSeconds(30));
  }

  /** Runs the recipe. */
  public static void main(String[] args) throws SQLException {
    try (Connection db = DriverManager.getConnection(args[0])) {
      new WithJdbc(db).run();
    }
  }
}
