package shop;

import java.util.Arrays;
import javax.persistence.Entity;
import javax.persistence.EntityManager;
import javax.persistence.EntityManagerFactory;
import javax.persistence.GeneratedValue;
import javax.persistence.Id;
import org.hibernate.annotations.GenericGenerator;
import org.hibernate.annotations.Parameter;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ConfigurableApplicationContext;

/** Inserts rows through Hibernate 5.6 or 6.1, and prints their IDs and its health. */
@SpringBootApplication
public class Shop {
  static final String IDMINT = "io.github.idmint.orm.NamedHibernateGenerator";

  /** The tests run this. */
  public static void main(String[] arguments) {
    try (ConfigurableApplicationContext spring = SpringApplication.run(Shop.class, arguments)) {
      EntityManager entities = spring.getBean(EntityManagerFactory.class).createEntityManager();
      entities.getTransaction().begin();
      Arrays.asList(new Purchase(), new Purchase(), new Purchase(), new Receipt(), new Event())
          .forEach(entities::persist);
      entities.getTransaction().commit();
      for (String entity : Arrays.asList("Purchase", "Receipt", "Event")) {
        entities
            .createQuery("SELECT id FROM " + entity + " ORDER BY id", Object.class)
            .getResultList()
            .forEach(System.out::println);
      }
      System.out.println(
          spring.getBean("idmintHealthIndicator", HealthIndicator.class).health().getStatus());
    }
  }
}

@Entity
class Purchase {
  @Id
  @GeneratedValue(generator = "order")
  @GenericGenerator(name = "order", strategy = Shop.IDMINT)
  Long id;
}

@Entity
class Receipt {
  @Id
  @GeneratedValue(generator = "receipt")
  @GenericGenerator(name = "receipt", strategy = Shop.IDMINT)
  String id;
}

@Entity
class Event {
  @Id
  @GeneratedValue(generator = "event")
  @GenericGenerator(
      name = "event",
      strategy = Shop.IDMINT,
      parameters = @Parameter(name = "snowflake", value = "true"))
  Long id;
}
