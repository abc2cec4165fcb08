package shop;

import io.github.idmint.IdmintClient;
import io.github.idmint.orm.IdmintId;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.MappedSuperclass;
import java.lang.reflect.Method;
import java.util.Arrays;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.data.repository.CrudRepository;
import org.springframework.jdbc.core.JdbcTemplate;
import plain.WithoutSpring;

/** Inserts rows through Spring Data JPA, and prints the IDs that it reads back, and its health. */
@SpringBootApplication
public class Shop {
  /** The tests run this. */
  public static void main(String[] arguments) throws ReflectiveOperationException {
    try (ConfigurableApplicationContext spring = SpringApplication.run(Shop.class, arguments)) {
      Purchases purchases = spring.getBean(Purchases.class);
      purchases.save(purchases.save(new Purchase()));
      purchases.saveAll(Arrays.asList(new Purchase(), new Purchase()));
      spring.getBean(Receipts.class).save(new Receipt());
      spring.getBean(Events.class).save(new Event());
      for (String table : Arrays.asList("purchase", "receipt", "event")) {
        String sql = "SELECT id FROM " + table + " ORDER BY id";
        spring
            .getBean(JdbcTemplate.class)
            .queryForList(sql, String.class)
            .forEach(System.out::println);
      }
      // By reflection, since Boot 4 has moved these classes.
      Object indicator = spring.getBean("idmintHealthIndicator");
      Method health = indicator.getClass().getInterfaces()[0].getMethod("health");
      System.out.println(health.invoke(indicator).toString().split(" ")[0]);
      WithoutSpring.run(spring.getBean(IdmintClient.class));
    }
  }
}

@Entity
class Purchase {
  @Id
  @IdmintId("order")
  Long id;
}

@Entity
class Receipt {
  @Id
  @IdmintId("receipt")
  String id;
}

@MappedSuperclass
class Timed {
  @Id
  @IdmintId(value = "event", snowflake = true)
  long id;
}

@Entity
class Event extends Timed {}

interface Purchases extends CrudRepository<Purchase, Long> {}

interface Receipts extends CrudRepository<Receipt, String> {}

interface Events extends CrudRepository<Event, Long> {}
